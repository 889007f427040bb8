"""A 5x5 convolution, a 2x2 maximum and a ReLU as one matrix product, for a CPU.

The four outputs that one pooling window compares all read the same 6x6 patch. So patches are cut at stride 2 and
multiplied by four shifted copies of the kernel, and the pool is a maximum over four contiguous blocks. The batch is the
last axis, which makes every copy a long contiguous run.
"""

import jax
import jax.numpy as jnp
from jax import lax


def pooled_convolution(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """(C, H, W, batch) -> (F, H/2 - 2, W/2 - 2, batch), for even H and W and a kernel (5, 5, C, F)."""
    _, height, width, batch = x.shape
    products = (_shifted_kernels(kernel) @ _patches(x)).reshape(4, len(bias), -1)
    return _pool(products, bias).reshape(len(bias), height // 2 - 2, width // 2 - 2, batch)


def _shifted_kernels(kernel: jax.Array) -> jax.Array:
    """(4 F, 36 C), with columns in the order of the patches' rows."""
    channels, features = kernel.shape[2:]
    shifted = jnp.stack([jnp.pad(kernel, ((i, 1 - i), (j, 1 - j), (0, 0), (0, 0))) for i in (0, 1) for j in (0, 1)])
    return shifted.reshape(4, 3, 2, 3, 2, channels, features).transpose(0, 6, 1, 3, 2, 4, 5).reshape(4 * features, -1)


def _patches(x: jax.Array) -> jax.Array:
    """(36 C, positions x batch). With even and odd pixels as separate channels, a patch is 3x3 at stride 1."""
    channels, height, width, batch = x.shape
    rows, run = height // 2 - 2, (width // 2 - 2) * batch
    x = x.reshape(channels, height // 2, 2, width // 2, 2, batch).transpose(2, 4, 0, 1, 3, 5)
    x = lax.optimization_barrier(x.reshape(4 * channels, height // 2, -1))
    x = jnp.stack([x[:, :, j * batch : j * batch + run] for j in range(3)]).reshape(12 * channels, -1)
    x = lax.optimization_barrier(x)
    return jnp.stack([x[:, i * run : (i + rows) * run] for i in range(3)]).reshape(36 * channels, -1)


@jax.custom_jvp
def _pool(products: jax.Array, bias: jax.Array) -> jax.Array:
    a, b, c, d = products
    return jnp.maximum(jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d)) + bias[:, None], 0)


@_pool.defjvp
def _pool_jvp(primals: tuple[jax.Array, jax.Array], tangents: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, ...]:
    """Only the first of equal maxima takes the gradient. In an image's flat regions all four are equal."""
    pooled, (a, b, c, d) = _pool(*primals), primals[0]
    winner = jnp.where(jnp.maximum(a, b) >= jnp.maximum(c, d), jnp.where(a >= b, 0, 1), jnp.where(c >= d, 2, 3))
    chosen = jnp.where(winner == jnp.arange(4)[:, None, None], tangents[0], 0).sum(0)
    return pooled, jnp.where(pooled > 0, chosen + tangents[1][:, None], 0)
