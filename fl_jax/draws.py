"""Random numbers by position: entry i of a stream, with no need to draw the ones before it.

Stream 0 equals `jax.random`'s own draws for the same key. JAX runs Threefry as a loop on a CPU, which keeps it from
fusing with its consumer; written out, it is several times faster.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))


@jax.jit
def bits(key: jax.Array, index: ArrayLike, stream: ArrayLike = 0) -> jax.Array:
    """Threefry-2x32 (Salmon et al., 2011) of the counters (stream, index), as uint32 in the shape of `index`."""
    first, second = jax.random.key_data(key)
    words = (first, second, first ^ second ^ np.uint32(0x1BD11BDA))
    x, y = jnp.asarray(stream).astype(jnp.uint32) + first, jnp.asarray(index).astype(jnp.uint32) + second
    for group in range(1, 6):
        for turn in _ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = x ^ ((y << turn) | (y >> (32 - turn)))
        x, y = x + words[group % 3], y + (words[(group + 1) % 3] + group)
    return x ^ y


def _uniform(key: jax.Array, index: ArrayLike, stream: ArrayLike) -> jax.Array:
    """Multiples of 2^-23 in [0, 1)."""
    return lax.bitcast_convert_type((bits(key, index, stream) >> 9) | np.uint32(0x3F800000), jnp.float32) - 1


def normal(key: jax.Array, index: ArrayLike, stream: ArrayLike = 0) -> jax.Array:
    """N(0, 1), float32."""
    return np.float32(2**0.5) * lax.erf_inv(2 * _uniform(key, index, stream) - np.float32(1 - 2.0**-24))


def complex_normal(key: jax.Array, index: jax.Array, stream: ArrayLike = 0) -> jax.Array:
    """CN(0, 1), complex64."""
    parts = np.float32(0.5**0.5) * normal(key, jnp.stack([2 * index, 2 * index + 1]), stream)
    return lax.complex(parts[0], parts[1])


def channel_gain(key: jax.Array, index: jax.Array, antennas: int, stream: ArrayLike = 0) -> jax.Array:
    """G = ||h||^2 ~ Gamma(M, 1) for h ~ CN(0, I_M), as the sum of M exponentials."""
    each = jnp.add.outer(jnp.arange(antennas), antennas * index)
    return -jnp.log(_uniform(key, each, stream) + np.float32(2.0**-24)).sum(0)
