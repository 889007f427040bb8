"""The closed forms of Eq 9-15 for a link, in float64."""

import numpy as np
from numpy.typing import ArrayLike

from fl_jax.phy import estimation
from fl_jax.phy.power import Link

_STEP = 0.25


def ergodic_rate(snr: ArrayLike, antennas: ArrayLike) -> np.ndarray:
    """E log2(1 + snr G) for G ~ Gamma(M, 1), in bits.

    It is the integral of (1 - (1 + snr s)^-M) e^-s / s over s > 0. The sum of exponential integrals that this equals
    overflows at a low SNR, whereas the trapezoid rule in log s is exact to rounding.
    """
    total = np.zeros(np.broadcast(snr, antennas).shape)
    for s in np.exp(np.arange(-75, 4, _STEP)):
        total -= np.expm1(-np.multiply(antennas, np.log1p(np.multiply(snr, s)))) * np.exp(-s)
    return total * _STEP / np.log(2)


def closed_forms(link: Link) -> dict[str, np.ndarray]:
    """The columns of fl-link, for a link whose fields are scalars or arrays of one shape."""
    overhead, effective_snr = link.antennas / link.slots, estimation.effective_snr(link)
    pilots, data = overhead * link.pilot_power, (1 - overhead) * link.antennas * link.data_power
    return {
        "pilot_power": link.pilot_power,
        "data_power": link.data_power,
        "transmit_power": pilots + data,
        "shrinkage": estimation.shrinkage(link),
        "estimation_error": estimation.estimation_error(link),
        "effective_snr": effective_snr,
        "static_rate": overhead * ergodic_rate(link.pilot_power / link.antennas, link.antennas),
        "dynamic_rate": (1 - overhead) * ergodic_rate(effective_snr * estimation.shrinkage(link), link.antennas),
        "pilot_share": pilots / (pilots + data),
        "power_for_pilot_gain": link.pilot_gain * pilots + data,
    }
