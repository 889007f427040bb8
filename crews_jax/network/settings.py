"""The settings that the network reads. `CrewsConfig` declares and describes them."""

from collections.abc import Callable


class NetworkSettings:
    condition: str | Callable
    drop_rate: float
    presence: tuple[float, ...]
    burst_rounds: float
    straggler_presence: float
    swap_rate: float
    window: float
    compute_time: tuple[float, ...]
    link_delay: tuple[float, ...]
    link_spread: float
    test_condition: str | Callable | None
    test_drop_rate: float | None
    test_presence: tuple[float, ...]
    test_window: float | None
    relocated_pairs: int
