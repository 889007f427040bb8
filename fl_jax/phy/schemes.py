"""How pilots and model symbols share a sub-block.

Every scheme sends X = [sqrt(rho_p) diag(q) U, sqrt(rho_d) diag(r) D], where U is the unitary pilot matrix, D holds the
data-phase symbols, and q = sqrt(1 - c) + sqrt(c) p mixes a plain pilot with M more model symbols p:

    product        c = 1         r = q     Eq 8
    conventional   c = 0         r = 1     Eq 6; the model takes more slots
    truncated      c = 0         r = 1     Eq 6 in the slots of Eq 8; what the pilots displace is never sent
    additive       0 < c < 1     r = 1
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from fl_jax.phy import estimation
from fl_jax.phy.power import Link

if TYPE_CHECKING:
    from fl_jax.config import FLConfig


class Scheme(NamedTuple):
    symbol_share: Callable[[FLConfig, Link], Any]  # c
    multiplies: bool = False  # r = q
    defers: bool = False  # no symbol is placed in the pilot slots
    missed_by: tuple[str, ...] = ()  # the kinds of device that lose the symbols placed there
    noiseless: bool = False


def additive_share(config: FLConfig, link: Link) -> Any:
    return equalising_share(link) if config.additive_pilot_share is None else 1 - config.additive_pilot_share


def equalising_share(link: Link) -> Any:
    """The c at which static devices in the pilot phase and dynamic ones in the data phase have one mean SNR.

    With x = g rho_p and y = M rho_d, the interference i = c x solves i^2 + ((x + 1) / y + 1 + g) i = g x.
    """
    x, gain = estimation.pilot_snr(link), link.pilot_gain
    slope = (x + 1) / (link.antennas * link.data_power) + 1 + gain
    return 2 * gain / (slope + (slope**2 + 4 * gain * x) ** 0.5)


SCHEMES = {
    "ideal": Scheme(lambda config, link: 0.0, noiseless=True),
    "product": Scheme(lambda config, link: 1.0, multiplies=True, missed_by=("dynamic",)),
    "conventional": Scheme(lambda config, link: 0.0, defers=True),
    "truncated": Scheme(lambda config, link: 0.0, missed_by=("static", "dynamic")),
    "additive": Scheme(additive_share, missed_by=("dynamic",)),
}


class MeanSnrs(NamedTuple):
    """Linear SNRs of a symbol, averaged over the fading. A dynamic device hears nothing in the pilot phase."""

    static_pilot: Any
    static_data: Any
    dynamic_data: Any


def mean_snrs(scheme: Scheme, link: Link, symbol_share: Any) -> MeanSnrs:
    """c rho_p, M rho_d, and the SNR left by an estimate that added symbols disturb and multiplied ones do not."""
    x = estimation.pilot_snr(link)
    observed_at = x if scheme.multiplies else (1 - symbol_share) * x / (symbol_share * x + 1)
    return MeanSnrs(
        symbol_share * link.pilot_power, link.antennas * link.data_power, estimation.mean_dynamic_snr(link, observed_at)
    )
