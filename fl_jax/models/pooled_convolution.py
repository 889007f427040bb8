"""A 5x5 convolution, a 2x2 maximum and a ReLU as one matrix product, for a CPU.

The four outputs that one pooling window compares all read the same 6x6 patch. So patches are cut at stride 2 and
multiplied by four shifted copies of the kernel, and the pool is a maximum over four contiguous blocks. The batch is the
last axis, which makes every copy a long contiguous run.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from sweep_jax.kernels.barriers import runs, unfused, unfused_transpose


@jax.custom_vjp
def pooled_convolution(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """(C, H, W, batch) -> (F, H/2 - 2, W/2 - 2, batch), for even H and W and a kernel (5, 5, C, F)."""
    return _forward(x, kernel, bias)[0]


def _forward(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    _, height, width, batch = x.shape
    shifted, patches = _shifted(kernel), _patches(x)
    products = (unfused_transpose(shifted, (1, 0)) @ patches).reshape(4, len(bias), -1)
    pooled = unfused(lambda four: jnp.maximum(functools.reduce(jnp.maximum, four) + bias[:, None], 0), products)
    return pooled.reshape(-1, height // 2 - 2, width // 2 - 2, batch), (x, kernel, shifted, patches, products, pooled)


def _backward(saved: tuple[jax.Array, ...], slope: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    x, kernel, shifted, patches, (a, b, c, d), pooled = saved
    slope = unfused(lambda slope: jnp.where(pooled > 0, slope, 0), slope.reshape(pooled.shape))
    # Only the first of equal maxima takes the gradient. In an image's flat regions all four are equal.
    winner = jnp.where(jnp.maximum(a, b) >= jnp.maximum(c, d), jnp.where(a >= b, 0, 1), jnp.where(c >= d, 2, 3))
    by_product = jnp.where(winner == jnp.arange(4)[:, None, None], slope, 0).reshape(shifted.shape[1], -1)

    by_shifted = jnp.einsum("pn,fn->pf", patches, by_product)
    features = kernel.shape[3]
    places = np.argsort(_kernel_rows(kernel.shape[2]), axis=None, kind="stable")[: 4 * kernel.size // features]
    copies = runs(by_shifted.ravel(), places.reshape(-1, 4).T.ravel() * features, features).reshape(4, *kernel.shape)
    return _sum_patches(shifted @ by_product, x.shape), functools.reduce(jnp.add, copies), slope.sum(1)


pooled_convolution.defvjp(_forward, _backward)


def _kernel_rows(channels: int) -> np.ndarray:
    """(36 C, 4): which of the kernel's 25 C rows stands at each place of its shifted copies, or 25 C for zeros."""
    rows = np.arange(25 * channels).reshape(5, 5, channels)
    margins = [((i, 1 - i), (j, 1 - j), (0, 0)) for i in (0, 1) for j in (0, 1)]
    shifted = np.stack([np.pad(rows, margin, constant_values=rows.size) for margin in margins], axis=-1)
    return shifted.reshape(3, 2, 3, 2, channels, 4).transpose(0, 2, 1, 3, 4, 5).reshape(-1, 4)


def _shifted(kernel: jax.Array) -> jax.Array:
    """(36 C, 4 F): the kernel at each of the four places of a pooling window."""
    channels, features = kernel.shape[2:]
    then_zeros = unfused(lambda flat: jnp.pad(flat, (0, features)), kernel.ravel())
    starts = _kernel_rows(channels).ravel() * features
    return unfused(lambda flat: runs(flat, starts, features), then_zeros).reshape(36 * channels, -1)


def _patches(x: jax.Array) -> jax.Array:
    """(36 C, positions x batch). With even and odd pixels as separate channels, a patch is 3x3 at stride 1."""
    channels, height, width, batch = x.shape
    rows, run = height // 2 - 2, (width // 2 - 2) * batch
    x = unfused_transpose(x.reshape(channels, height // 2, 2, width // 2, 2, batch), (2, 4, 0, 1, 3, 5))
    i, j, channel, row = np.indices((3, 3, 4 * channels, rows))
    starts = ((channel * (height // 2) + row + i) * (width // 2) + j) * batch
    return unfused(lambda x: runs(x.ravel(), starts.ravel(), run), x).reshape(36 * channels, -1)


def _sum_patches(patches: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """The transpose of `_patches`: add each patch back where it was cut."""
    channels, height, width, batch = shape
    run = (width // 2 - 2) * batch

    def overlap(three: jax.Array, step: int) -> jax.Array:
        others = [(0, 0)] * (three.ndim - 2)
        return functools.reduce(jnp.add, [jnp.pad(three[i], [*others, (i * step, (2 - i) * step)]) for i in range(3)])

    x = overlap(overlap(patches.reshape(3, 12 * channels, -1), run).reshape(3, 4 * channels, height // 2, run), batch)
    x = unfused_transpose(x.reshape(2, 2, channels, height // 2, width // 2, batch), (2, 3, 0, 4, 1, 5))
    return x.reshape(shape)
