"""What an uplink is given, and what it returns."""

from collections.abc import Callable
from typing import NamedTuple

import jax
from jax.typing import ArrayLike

from fl_jax.phy.settings import PhySettings
from sweep_jax.types import Numbers


class UplinkSettings(PhySettings):
    """The settings that the uplink reads. `FLConfig` declares and describes them."""

    uplink: str | Callable
    uplink_snr_db: float
    cutoff: float
    uplink_rate: float
    compress: str | Callable
    keep_fraction: float
    bits: int
    error_feedback: bool


class Sent(NamedTuple):
    """One vector from each of a round's K devices."""

    vectors: jax.Array  # (K, d), after compression
    weights: jax.Array  # (K,) B_k / B
    bits: jax.Array  # (K,) what each vector takes in a digital link
    in_use: jax.Array  # (s,) the symbols in which any device has something to send
    path_gains: jax.Array  # (K,) beta_k
    gains: jax.Array  # (K,) beta_k ||h_k||^2 as the round opens


class Received(NamedTuple):
    """Rows whose weighted mean is the server's estimate of the mean of the vectors."""

    vectors: jax.Array  # (K, d), or one row if the server hears only their sum
    weights: jax.Array  # of the rows: B_k / B for one that arrived, and 0 for one that did not
    slots: ArrayLike


def power_of(config: UplinkSettings) -> Numbers:
    return 10 ** (config.uplink_snr_db / 10)
