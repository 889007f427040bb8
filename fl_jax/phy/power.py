"""The split of the power between the pilot and data phases (Eq 11, 14, 15). Noise power is 1 throughout.

Only arithmetic operators are used, so each function takes Python floats, NumPy arrays or traced values alike.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from sweep_jax import InputError


class Link(NamedTuple):
    """One sub-block's shape and powers, which meet M (rho_p + (T - M) rho_d) = rho T (Eq 11)."""

    antennas: Any  # M, which is also the number of pilot slots
    slots: Any  # T_K
    pilot_gain: Any  # g: the pilot SNR of one channel entry is g rho_p
    pilot_power: Any  # rho_p
    data_power: Any  # rho_d, for each antenna


def paper_share(antennas: Any, slots: Any, snr: Any, pilot_gain: Any) -> Any:
    """The pilots' share of the energy under Eq 14-15: (1 - sqrt(N) / (rho T)) / (1 + sqrt(N)), with N = T - M."""
    root = (slots - antennas) ** 0.5
    return (1 - root / (snr * slots)) / (1 + root)


def optimal_share(antennas: Any, slots: Any, snr: Any, pilot_gain: Any) -> Any:
    """The share u that maximises Eq 13: it minimises a (N + E) / u + N (a + E) / (1 - u), a = M / g, E = rho T."""
    data_slots, energy, a = slots - antennas, snr * slots, antennas / pilot_gain
    return 1 / (1 + (data_slots / a * (a + energy) / (data_slots + energy)) ** 0.5)


ALLOCATIONS: dict[str, Callable[..., Any]] = {"paper": paper_share, "optimal": optimal_share}

# Eq 9-10 take g = M. A transmitter within Eq 5 achieves g = 1.
PILOT_GAINS: dict[str, Callable[[Any], Any]] = {"paper": lambda antennas: antennas, "physical": lambda antennas: 1}


def split_power(antennas: Any, slots: Any, snr: Any, pilot_gain: Any, share: Any) -> Link:
    """The link whose pilots take `share` of the energy rho T. `snr` is rho, linear."""
    energy = snr * slots / antennas
    return Link(antennas, slots, pilot_gain, share * energy, (1 - share) * energy / (slots - antennas))


def allocate(antennas: Any, slots: Any, snr_db: Any, allocation: str, pilot_gain: str) -> Link:
    """The link under a named allocation and pilot gain."""
    terms = (antennas, slots, 10 ** (snr_db / 10), PILOT_GAINS[pilot_gain](antennas))
    return split_power(*terms, ALLOCATIONS[allocation](*terms))


def check_link(antennas: int, slots: int, snr_db: float, allocation: str, slots_flag: str) -> None:
    """Refuse a link with no data slots or no pilot power. `slots_flag` is the flag that set T, as typed."""
    if slots <= antennas:
        raise InputError(
            f"{slots_flag} leaves no data slots: "
            f"--antennas={antennas} needs {antennas} of a block's {slots} for pilots."
        )
    if allocate(antennas, slots, snr_db, allocation, "paper").pilot_power <= 0:
        raise InputError(
            f"--snr_db={snr_db:g} is too low for --allocation={allocation}: Eq 15 leaves the pilots no power with "
            f"{antennas} antennas and blocks of {slots} slots. Raise it, or use --allocation=optimal."
        )
