"""A 5x5 convolution, a 2x2 maximum and a ReLU as one matrix product, for a CPU.

The four outputs that one pooling window compares all read the same 6x6 patch. So patches are cut at stride 2 and
multiplied by four shifted copies of the kernel, and the pool is a maximum over four contiguous blocks. The batch is the
last axis, which makes every copy a long contiguous run.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from sweep_jax.kernels.barriers import unfused_transpose


@jax.custom_vjp
def pooled_convolution(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """(C, H, W, batch) -> (F, H/2 - 2, W/2 - 2, batch), for even H and W and a kernel (5, 5, C, F)."""
    return _forward(x, kernel, bias)[0]


def _forward(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    _, height, width, batch = x.shape
    source = _kernel_sources(kernel.shape)
    shifted, patches = jnp.where(source >= 0, _take(kernel, np.maximum(source, 0)), 0), _patches(x)
    a, b, c, d = products = (shifted @ patches).reshape(4, len(bias), -1)
    pooled = jnp.maximum(jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d)) + bias[:, None], 0)
    return pooled.reshape(-1, height // 2 - 2, width // 2 - 2, batch), (x, kernel, shifted, patches, products, pooled)


def _backward(saved: tuple[jax.Array, ...], slope: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    x, kernel, shifted, patches, (a, b, c, d), pooled = saved
    slope = jnp.where(pooled > 0, slope.reshape(pooled.shape), 0)
    # Only the first of equal maxima takes the gradient. In an image's flat regions all four are equal.
    winner = jnp.where(jnp.maximum(a, b) >= jnp.maximum(c, d), jnp.where(a >= b, 0, 1), jnp.where(c >= d, 2, 3))
    by_product = jnp.where(winner == jnp.arange(4)[:, None, None], slope, 0).reshape(len(shifted), -1)

    by_shifted = jnp.einsum("fn,pn->fp", by_product, patches)
    copies = np.argsort(_kernel_sources(kernel.shape), axis=None)[-4 * kernel.size :].reshape(-1, 4).T
    by_kernel = functools.reduce(jnp.add, [_take(by_shifted, copy) for copy in copies]).reshape(kernel.shape)
    return _sum_patches(unfused_transpose(shifted, (1, 0)) @ by_product, x.shape), by_kernel, slope.sum(1)


pooled_convolution.defvjp(_forward, _backward)


def _take(array: jax.Array, index: np.ndarray) -> jax.Array:
    return array.ravel().at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _kernel_sources(shape: tuple[int, ...]) -> np.ndarray:
    """(4 F, 36 C): which entry of the kernel stands at each place of its shifted copies, or -1 for a zero."""
    entries = np.arange(np.prod(shape)).reshape(shape)
    margins = [((i, 1 - i), (j, 1 - j), (0, 0), (0, 0)) for i in (0, 1) for j in (0, 1)]
    shifted = np.stack([np.pad(entries, margin, constant_values=-1) for margin in margins])
    return shifted.reshape(4, 3, 2, 3, 2, *shape[2:]).transpose(0, 6, 1, 3, 2, 4, 5).reshape(4 * shape[3], -1)


def _patches(x: jax.Array) -> jax.Array:
    """(36 C, positions x batch). With even and odd pixels as separate channels, a patch is 3x3 at stride 1."""
    channels, height, width, batch = x.shape
    rows, run = height // 2 - 2, (width // 2 - 2) * batch
    x = unfused_transpose(x.reshape(channels, height // 2, 2, width // 2, 2, batch), (2, 4, 0, 1, 3, 5))
    x = x.reshape(4 * channels, height // 2, -1)
    x = jnp.stack([x[:, :, j * batch : j * batch + run] for j in range(3)]).reshape(12 * channels, -1)
    return jnp.stack([x[:, i * run : (i + rows) * run] for i in range(3)]).reshape(36 * channels, -1)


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
