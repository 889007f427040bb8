"""The settings that learning reads. `CrewsConfig` declares and describes them."""

from sweep_jax.settings import RunSettings


class LearningSettings(RunSettings):
    learning_rate: float | None
    encoder_learning_rate: float | None
    weight_decay: float
    solo_weight: float | None
    align_strength: float
    align_every: int
    align_layers: int | None
    input_noise: float | None
    offset_noise: float | None
    gain_noise: float | None
    time_warp: float | None
    cache_depth: int
    replay_weight: float
    staleness_decay: float
    rarity_power: float
    rarity_smoothing: float
    freshness_weight: float
    replay_sharpness: float
