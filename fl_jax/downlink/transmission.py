"""The server's plan for one round's signal, from which either channel model works."""

from typing import NamedTuple

import jax

from fl_jax.phy.frame import Frame
from fl_jax.phy.power import Link
from fl_jax.phy.scheduling import Schedule
from fl_jax.phy.schemes import Scheme

ERASE_BELOW = 1.0  # linear SNR. Zero-forcing through a Rayleigh fade has infinite mean squared error otherwise.


class Transmission(NamedTuple):
    scheme: Scheme
    link: Link
    symbol_share: jax.Array  # the scheme's c
    schedule: Schedule
    frame: Frame
    interleaver: jax.Array  # (s,) each symbol's place in the order of sending
