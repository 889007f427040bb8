"""Random numbers by position: entry i of a stream, with no need to draw the ones before it.

They come from Threefry, like `jax.random`'s. On a CPU, JAX runs that as a loop and discards half of its output. Written
out, with both words feeding one Box-Muller pair, a normal draw is several times faster.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from sweep_jax.kernels.barriers import unfused
from sweep_jax.kernels.circle import on_circle

FADING = 1  # the stream of channels; noise has the even ones
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))


@jax.jit
def threefry(key: jax.Array, index: ArrayLike, stream: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """Threefry-2x32 (Salmon et al., 2011) of the counters (stream, index): two uint32 in the shape of `index`."""
    first, second = jax.random.key_data(key)
    words = (first, second, first ^ second ^ np.uint32(0x1BD11BDA))
    x, y = jnp.asarray(stream).astype(jnp.uint32) + first, jnp.asarray(index).astype(jnp.uint32) + second
    for group in range(1, 6):
        for turn in _ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = x ^ ((y << turn) | (y >> (32 - turn)))
        x, y = x + words[group % 3], y + (words[(group + 1) % 3] + group)
    return x, y


def _uniform(word: jax.Array) -> jax.Array:
    """The midpoints of 2^23 equal parts of (0, 1)."""
    return ((word >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23


def complex_normal(key: jax.Array, index: jax.Array, stream: ArrayLike = 0) -> jax.Array:
    """CN(0, 1), complex64 in the shape of `index`."""

    def draw(words: jax.Array) -> jax.Array:
        size, angle = map(_uniform, threefry(jax.random.wrap_key_data(words, impl="threefry2x32"), index, stream))
        radius, (cos, sin) = jnp.sqrt(-jnp.log(size)), on_circle(angle - 0.5)
        return lax.complex(radius * cos, radius * sin)

    return unfused(draw, jax.random.key_data(key))


def scattering(key: jax.Array, numbers: jax.Array, antennas: int) -> jax.Array:
    """CN(0, I_M) for each of the blocks with these numbers, (block, antenna)."""
    return complex_normal(key, antennas * numbers[:, None] + jnp.arange(antennas), FADING)


def channel_gain(key: jax.Array, index: jax.Array, antennas: int, stream: ArrayLike = 0) -> jax.Array:
    """G = ||h||^2 ~ Gamma(M, 1) for h ~ CN(0, I_M), as the sum of M exponentials. It has the shape of `index`."""
    pairs = (antennas + 1) // 2
    pair = jnp.arange(pairs).reshape(-1, *[1] * index.ndim)

    def exponentials(counter: jax.Array) -> jax.Array:
        first, second = map(_uniform, threefry(key, counter, stream))
        return -jnp.log(first * jnp.where(2 * pair + 1 < antennas, second, 1))

    return unfused(exponentials, pairs * index + pair).sum(0)
