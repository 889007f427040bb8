"""Winograd's minimal filtering F(m, r), for a CPU: m outputs of an r-tap filter from m + r - 1 products, on each axis.

A 3x3 convolution then takes a quarter of the products, and a 5x5 one 36%.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from sweep_jax.kernels.gradients import linear
from sweep_jax.kernels.products import product, transposed_product
from sweep_jax.kernels.rows import Mixture, mix_rows
from sweep_jax.kernels.windows import Window

_POINTS = (0, 1, -1, 2, -2)  # and infinity. More points would lose too many digits.


class Transforms(NamedTuple):
    """outputs = of_products (of_kernel kernel * of_tile tile)."""

    of_tile: np.ndarray
    of_kernel: np.ndarray
    of_products: np.ndarray


@functools.cache
def transforms(outputs: int, taps: int) -> Transforms:
    """The Toom-Cook construction: evaluate two polynomials at some points, multiply, and interpolate."""
    size = outputs + taps - 1

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[: size - 1], terms, increasing=True), np.eye(terms)[-1]])

    interpolation = np.linalg.inv(evaluation(size)).T
    return Transforms(np.where(abs(interpolation) > 1e-9, interpolation, 0), evaluation(taps), evaluation(outputs).T)


def suits_winograd(window: Window) -> bool:
    return window.is_dense and window.stride == (1, 1) and all(3 <= taps <= 5 for taps in window.size)


def winograd(x: jax.Array, kernel: jax.Array, window: Window, precision: Any, batch_last: bool) -> jax.Array:
    """(C, H, W, batch) to (F, H, W, batch) if `batch_last`, or else (H, W, batch, C) to (H, W, batch, F)."""
    *_, channels, features = kernel.shape
    first = int(batch_last)
    inputs, batch = x.shape[first : first + 2], x.shape[first + 2]
    outputs = window.outputs(inputs)
    # On the smallest images the kernel's transform costs most.
    steps = [max(2, (7 if size > 4 else 5) - taps) for size, taps in zip(outputs, window.size, strict=True)]
    counts = [-(-size // step) for size, step in zip(outputs, steps, strict=True)]
    matrices = list(map(transforms, steps, window.size))
    points = math.prod(len(each.of_tile) for each in matrices)

    for axis in (1, 0):  # each puts its points in front, which moves the other axes on by one
        starts = steps[axis] * np.arange(counts[axis]) - window.padding[axis][0]
        x = _tiles(x, first + 1, matrices[axis].of_tile, starts)
    of_kernel = np.kron(*(each.of_kernel for each in matrices)).astype(kernel.dtype)
    times = (functools.partial(jax.lax.dot, matrix, precision=precision) for matrix in (of_kernel, of_kernel.T))
    kernel = linear(*times)(kernel.reshape(-1, channels * features)).reshape(points, channels, features)
    if batch_last:
        y = transposed_product(kernel, x.reshape(points, channels, -1), precision)
        y = y.reshape(*x.shape[:2], features, *counts, batch)
    else:
        y = product(x.reshape(points, -1, channels), kernel, precision).reshape(*x.shape[:-1], features)
    for axis in (0, 1):
        y = _outputs(y, first + 2, matrices[axis].of_products, outputs[axis])
    return y


def _tiles(x: jax.Array, axis: int, matrix: np.ndarray, starts: np.ndarray) -> jax.Array:
    """y[point, ..., tile, ...] = sum over i of matrix[point, i] x[..., starts[tile] + i, ...], which is 0 outside x."""
    point, place, tile = np.indices((*matrix.shape, len(starts))).reshape(3, -1)
    sources, shape = starts[tile] + place, (len(matrix), len(starts))
    weights = np.where((sources >= 0) & (sources < x.shape[axis]), matrix[point, place], 0)
    mixture = Mixture.of_entries(point * len(starts) + tile, sources, weights, shape)
    y = mix_rows(x.reshape(1, math.prod(x.shape[:axis]), x.shape[axis], -1), mixture)
    return y.reshape(len(matrix), *x.shape[:axis], len(starts), *x.shape[axis + 1 :])


def _outputs(y: jax.Array, axis: int, matrix: np.ndarray, count: int) -> jax.Array:
    """x[..., tile * m + i, ...] = sum over the points of matrix[i, point] y[point, ..., tile, ...], up to `count`."""
    output, point = np.indices((count, len(y))).reshape(2, -1)
    tile, place = np.divmod(output, len(matrix))
    mixture = Mixture.of_entries(output, point * y.shape[axis] + tile, matrix[place, point], (1, count))
    x = mix_rows(y.reshape(len(y), math.prod(y.shape[1:axis]), y.shape[axis], -1), mixture)
    return x.reshape(*y.shape[1:axis], count, *y.shape[axis + 1 :])
