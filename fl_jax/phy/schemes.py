"""How pilots and model symbols share a sub-block.

Every scheme sends X = [sqrt(rho_p) diag(q) U, sqrt(rho_d) diag(r) D], where U is the unitary pilot matrix, D holds the
data-phase symbols, and q = sqrt(1 - c) + sqrt(c) p mixes a plain pilot with M more model symbols p:

    product        c = 1         r = q     Eq 8
    conventional   c = 0         r = 1     Eq 6; the model takes more slots
    truncated      c = 0         r = 1     Eq 6 in the slots of Eq 8; what the pilots displace is never sent
    additive       0 < c < 1     r = 1
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from fl_jax.phy import estimation
from fl_jax.phy.power import Link
from fl_jax.phy.settings import PhySettings
from sweep_jax.parts.slots import Slot, call
from sweep_jax.types import Numbers


@dataclasses.dataclass(frozen=True)
class Scheme:
    """The attributes that a scheme may have, with what stands for one that it lacks."""

    symbol_share: Callable[..., Numbers]  # (link) -> c
    multiplies: bool = False  # r = q
    defers: bool = False  # no symbol is placed in the pilot slots
    missed_by: tuple[str, ...] = ("static", "dynamic")  # the kinds of device that may lose the symbols placed there
    noiseless: bool = False

    def __call__(self, link: Link, config: PhySettings) -> Numbers:
        return call(self.symbol_share, link, config=config)


def additive_share(link: Link, config: PhySettings) -> Numbers:
    return equalising_share(link) if config.additive_pilot_share is None else 1 - config.additive_pilot_share


def equalising_share(link: Link) -> Numbers:
    """The c at which static devices in the pilot phase and dynamic ones in the data phase have one mean SNR.

    With x = g rho_p and y = M rho_d, the interference i = c x solves i^2 + ((x + 1) / y + 1 + g) i = g x.
    """
    x, gain = estimation.pilot_snr(link), link.pilot_gain
    slope = (x + 1) / (link.antennas * link.data_power) + 1 + gain
    return 2 * gain / (slope + (slope**2 + 4 * gain * x) ** 0.5)


SCHEMES: Slot[Callable[..., Numbers]] = Slot(
    "scheme",
    "(link) -> the symbols' share c of the pilot phase's power; it may have the attributes multiplies and defers",
    {
        "ideal": Scheme(lambda link: 0.0, missed_by=(), noiseless=True),
        "product": Scheme(lambda link: 1.0, multiplies=True, missed_by=("dynamic",)),
        "conventional": Scheme(lambda link: 0.0, defers=True, missed_by=()),
        "truncated": Scheme(lambda link: 0.0),
        "additive": Scheme(additive_share, missed_by=("dynamic",)),
    },
)


def scheme_of(config: object) -> Scheme:
    part = SCHEMES.of(config)
    attributes = [field.name for field in dataclasses.fields(Scheme)[1:] if hasattr(part, field.name)]
    return Scheme(part, **{name: getattr(part, name) for name in attributes})


class MeanSnrs(NamedTuple):
    """Linear SNRs of a symbol, averaged over the fading. A dynamic device hears nothing in the pilot phase."""

    static_pilot: Numbers
    static_data: Numbers
    dynamic_data: Numbers


def mean_snrs(scheme: Scheme, link: Link, symbol_share: Numbers) -> MeanSnrs:
    """c rho_p, M rho_d, and the SNR left by an estimate that added symbols disturb and multiplied ones do not."""
    x = estimation.pilot_snr(link)
    observed_at = x if scheme.multiplies else (1 - symbol_share) * x / (symbol_share * x + 1)
    return MeanSnrs(
        symbol_share * link.pilot_power, link.antennas * link.data_power, estimation.mean_dynamic_snr(link, observed_at)
    )
