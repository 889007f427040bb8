"""ResNet's convolutions as matrix products, for a CPU, where XLA's own are slow inside a loop.

A 3x3 convolution at stride 1 uses Winograd's minimal filtering F(m x m, 3 x 3), which takes 4 times fewer products at
m = 4 and 2.25 times fewer at m = 2. The others multiply the kernel by a matrix of patches.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from sweep_jax.kernels.barriers import product, transposed, written_out


class Transforms(NamedTuple):
    """In two dimensions, so that outputs = of_products (of_kernel kernel * of_tile tile), each flattened."""

    of_tile: np.ndarray
    of_kernel: np.ndarray
    of_products: np.ndarray


@functools.cache
def transforms(outputs: int) -> Transforms:
    """The Toom-Cook construction: evaluate polynomials at m + 1 points and infinity, multiply, and interpolate."""
    points = (0, 1, -1, 2, -0.5)[: outputs + 1]

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    each = (np.linalg.inv(evaluation(outputs + 2)).T, evaluation(3), evaluation(outputs).T)
    return Transforms(*(np.kron(matrix, matrix) for matrix in each))


def _apply(matrix: np.ndarray, columns: jax.Array) -> jax.Array:
    """matrix @ columns. The gradient gets a transposed copy, as XLA's fast product takes no transposed left side."""
    applied = jax.custom_vjp(lambda x: matrix.astype(x.dtype) @ x)
    applied.defvjp(
        lambda x: (matrix.astype(x.dtype) @ x, None), lambda _, slope: (matrix.T.astype(slope.dtype) @ slope,)
    )
    return applied(columns)


def _tiles(images: jax.Array, step: int, size: int) -> jax.Array:
    """(size, size, rows x columns x batch x C): a tile every `step` pixels, from one pixel outside the corner."""
    batch, height, width, channels = images.shape
    rows, columns, run = -(-height // step), -(-width // step), batch * channels
    margins = ((0, 0), (1, (rows + 1) * step - height - 1), (1, (columns + 1) * step - width - 1), (0, 0))
    x = jnp.pad(images, margins).reshape(batch, rows + 1, step, columns + 1, step, channels)
    x = transposed(x, (2, 4, 1, 3, 0, 5)).reshape(step, step, rows + 1, -1)
    x = jnp.concatenate([x[..., :-run], x[:, : size - step, :, run:]], axis=1).reshape(step, size, -1)
    return jnp.concatenate([x[..., : -columns * run], x[: size - step, :, columns * run :]])


def _winograd(images: jax.Array, kernel: jax.Array, step: int) -> jax.Array:
    batch, height, width, channels = images.shape
    rows, columns, matrices, points = -(-height // step), -(-width // step), transforms(step), (step + 2) ** 2
    tiles = _apply(matrices.of_tile, _tiles(images, step, step + 2).reshape(points, -1))
    kernels = _apply(matrices.of_kernel, kernel.reshape(9, -1))
    products = tiles.reshape(points, -1, channels) @ kernels.reshape(points, channels, -1)
    outputs = _apply(matrices.of_products, products.reshape(points, -1)).reshape(step, step, rows, columns, batch, -1)
    outputs = transposed(outputs, (4, 2, 0, 3, 1, 5)).reshape(batch, rows * step, columns * step, -1)
    return outputs[:, :height, :width]


def matmul_convolve(images: jax.Array, kernel: jax.Array, stride: int, padding: int) -> jax.Array:
    """A convolution for a 1x1 kernel with no padding, or a 3x3 one with padding 1 at stride 1 or 2."""
    batch, height, width, channels = images.shape
    if len(kernel) == 1:
        pixels = images[:, ::stride, ::stride]
        return product(written_out(pixels).reshape(-1, channels), kernel[0, 0]).reshape(*pixels.shape[:3], -1)
    if stride == 1:
        # On the smallest images the kernel's transform costs most, and bfloat16 is too coarse for the larger tile.
        return _winograd(images, kernel, 4 if min(height, width) > 4 and images.dtype.itemsize > 2 else 2)
    patches = transposed(_tiles(images, 2, 3).reshape(9, -1, batch, channels), (2, 1, 0, 3))
    outputs = product(patches.reshape(-1, 9 * channels), kernel.reshape(9 * channels, -1))
    return outputs.reshape(batch, -(-height // 2), -(-width // 2), -1)
