"""From what a device heard to the model that it starts from (Eq 16, 17)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from fl_jax.broadcast import Reception
from fl_jax.learning.combine import combine

Fill = Callable[[Reception, jax.Array], jax.Array]  # (heard, the device's last local model) -> (d,)


def zero_fill(heard: Reception, previous: jax.Array) -> jax.Array:
    """A (theta + e), Eq 16."""
    return jnp.where(heard.received, heard.value, 0)


def previous_local_fill(heard: Reception, previous: jax.Array) -> jax.Array:
    """A (theta + e) + (I - A) previous, Eq 17."""
    return jnp.where(heard.received, heard.value, previous)


FILLS: dict[str, Fill] = {"plmf": previous_local_fill, "zero": zero_fill, "combine": combine}


def fill_rule(fill: str | Fill) -> Fill:
    return FILLS[fill] if isinstance(fill, str) else fill


def devices_that_remember(fill: str | Fill, devices: int, devices_that_miss: int) -> int:
    """How many devices must keep their last local model. Any rule but the paper's two may read it on all of them."""
    fewer: dict[Fill, int] = {zero_fill: 0, previous_local_fill: devices_that_miss}
    return fewer.get(fill_rule(fill), devices)
