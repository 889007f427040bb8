"""A 2x2 maximum, a bias and a ReLU that keep one byte an output for their gradient, for an accelerator.

The plain gradient reads the whole input again and scatters into zeros. This one reads which of the four inputs won.
"""

import jax
import jax.numpy as jnp
import numpy as np

from sweep_jax.kernels.channels import channelwise

_NO_WINNER = np.int8(4)  # the ReLU is closed


@jax.custom_vjp
def byte_pool(x: jax.Array, bias: jax.Array) -> jax.Array:
    """relu(max_pool(x) + bias): (batch, H, W, C) -> (batch, H/2, W/2, C), for even H and W."""
    return channelwise(_forward)(x, bias)[0]


def _forward(x: jax.Array, bias: jax.Array) -> tuple[jax.Array, jax.Array]:
    a, b, c, d = (jax.lax.slice(x, (0, i, j, 0), x.shape, (1, 2, 2, 1)) for i in (0, 1) for j in (0, 1))
    top, bottom = jnp.maximum(a, b), jnp.maximum(c, d)
    pooled = jnp.maximum(jnp.maximum(top, bottom) + bias, 0)
    # Only the first of equal maxima takes the gradient. In an image's flat regions all four are equal.
    winner = jnp.where(top >= bottom, (a < b).astype(jnp.int8), 2 + (c < d).astype(jnp.int8))
    # Without the barrier, XLA finds the winners again from `x` in the backward pass.
    return jax.lax.optimization_barrier((pooled, jnp.where(pooled > 0, winner, _NO_WINNER)))


def _backward(winner: jax.Array, slope: jax.Array) -> tuple[jax.Array, jax.Array]:
    batch, rows, columns, channels = slope.shape
    place = np.arange(4, dtype=np.int8).reshape(2, 1, 2, 1)
    spread = jnp.where(winner[:, :, None, :, None] == place, slope[:, :, None, :, None], 0)
    return spread.reshape(batch, 2 * rows, 2 * columns, channels), jnp.where(winner < _NO_WINNER, slope, 0).sum(
        (0, 1, 2)
    )


byte_pool.defvjp(lambda *inputs: channelwise(_forward)(*inputs), lambda *saved: channelwise(_backward)(*saved))
