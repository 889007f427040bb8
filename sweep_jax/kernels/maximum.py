"""The maximum of a pool's windows, with the gradient that XLA's own pool has."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from sweep_jax.kernels.barriers import stored


def first_winner(candidates: Sequence[jax.Array], dtype: type = np.int32) -> tuple[jax.Array, jax.Array]:
    """The maximum, and the place of the first candidate that has it. In an image's flat regions all are equal."""
    best, winner = candidates[0], jnp.zeros(candidates[0].shape, dtype)
    for place, candidate in enumerate(candidates[1:], 1):
        best, winner = jnp.maximum(best, candidate), jnp.where(candidate > best, dtype(place), winner)
    return best, winner


@jax.custom_jvp
def first_maximum(windows: jax.Array) -> jax.Array:
    """(taps, n) to (n,). Only the first of equal maxima takes the gradient."""
    return stored(functools.reduce(jnp.maximum, jnp.unstack(windows)))


@first_maximum.defjvp
def _tangent(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    (windows,), (tangent,) = primals, tangents
    winner = stored(first_winner(jnp.unstack(jax.lax.stop_gradient(windows)))[1])
    has_won = winner == jnp.arange(len(windows), dtype=winner.dtype)[:, None]
    return first_maximum(windows), stored(jnp.where(has_won, stored(tangent), 0).sum(0))
