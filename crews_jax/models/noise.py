"""Noise for training that costs little."""

import jax
import jax.numpy as jnp
import numpy as np


def quick_noise(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Bell-shaped, of mean 0 and variance 1: the sum of the four bytes of a hash of each place.

    On a CPU, `jax.random.normal` for a batch takes longer than the encoder that it feeds.
    """
    first, second = jax.random.key_data(key)
    word = jnp.arange(np.prod(shape), dtype=jnp.uint32) + first
    word = (word ^ word >> 16) * np.uint32(0x85EBCA6B) + second
    word = (word ^ word >> 13) * np.uint32(0xC2B2AE35)
    word ^= word >> 16
    total = sum(word >> shift & 255 for shift in (0, 8, 16, 24))
    return (jnp.asarray(total, jnp.int32).astype(jnp.float32) - 510).reshape(shape) / np.float32(21845**0.5)
