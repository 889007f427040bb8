"""The settings that the physical layer reads. `FLConfig` declares and describes them."""

from collections.abc import Callable

from sweep_jax.settings import RunSettings

MAX_ANTENNAS = 1024
MAX_BLOCK_SLOTS = 1_000_000


class PhySettings(RunSettings):
    clients: int | None
    dynamic_fraction: float
    dynamic_pool: int | None
    population: int | None
    coherence_slots: tuple[int, ...]
    coherence_offsets: tuple[int, ...]
    antennas: int
    pilot_overhead: float
    snr_db: float
    path_gain_db: tuple[float, ...]
    rician_factor: float
    fading_correlation: float | None
    scheme: str | Callable
    channel: str | Callable
    uplink_channel: str
    additive_pilot_share: float | None
