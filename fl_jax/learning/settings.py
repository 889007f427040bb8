"""The settings that learning reads. `FLConfig` declares and describes them."""

from sweep_jax.settings import RunSettings


class LearningSettings(RunSettings):
    dirichlet_alpha: float
    shards_per_client: int
    learning_rate: float
    server_learning_rate: float | None
    server_momentum: float
    refresh_every: int
    proximal_weight: float
    batch_statistics: str
