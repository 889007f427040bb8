"""Sines and cosines for large arrays. On a CPU, XLA vectorises a series and not its own `sin` and `cos`."""

import math

import jax
import jax.numpy as jnp


def on_circle(turns: jax.Array) -> tuple[jax.Array, jax.Array]:
    """cos and sin of 2 pi turns, to 1e-6 for |turns| <= 1/2, from the half angle's series. Both keep the shape."""
    half = turns * math.pi
    cos, sin = jnp.ones_like(half), jnp.ones_like(half)
    for n in range(12, 0, -2):
        cos, sin = 1 - cos * half**2 * (1 / (n * (n - 1))), 1 - sin * half**2 * (1 / (n * (n + 1)))
    return cos**2 - (half * sin) ** 2, 2 * half * sin * cos
