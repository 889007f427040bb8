"""The settings that the models read. `CrewsConfig` declares and describes them."""

from sweep_jax.layout import FormSettings


class ModelSettings(FormSettings):
    baseline_size: float
    receiver_dropout: float
    identity: bool
    label_smoothing: float
    baseline_encoder: str
    precision: str
