"""Convolutions as a product with a matrix of patches, for a CPU, where XLA's own are slow inside a loop.

A kernel is (*window, C / groups, F), as Flax keeps it.
"""

import math
from typing import Any

import jax
import numpy as np

from sweep_jax.kernels.maximum import first_maximum
from sweep_jax.kernels.products import product, transposed_product
from sweep_jax.kernels.rows import ABSENT, pick_rows
from sweep_jax.kernels.windows import Sizes, Window

_COPY_COST = 24  # of one entry of a patch, in multiply-adds


def convolve_batch_last(x: jax.Array, kernel: jax.Array, window: Window, precision: Any) -> jax.Array:
    """(C, *space, batch) to (F, *space, batch). The product's rows are long, however few the channels are."""
    (channels, *space, batch), (group_size, features) = x.shape, kernel.shape[-2:]
    groups, outputs = channels // group_size, window.outputs(tuple(space))
    patches = pick_rows(x.reshape(channels, -1, batch), window.table(tuple(space)))
    weights = kernel.reshape(-1, group_size, groups, features // groups).transpose(2, 1, 0, 3)
    stack = (groups,) if groups > 1 else ()
    weights = weights.reshape(*stack, -1, features // groups)
    patches = patches.reshape(*stack, -1, math.prod(outputs) * batch)
    return transposed_product(weights, patches, precision).reshape(features, *outputs, batch)


def convolve_space_first(x: jax.Array, kernel: jax.Array, window: Window, precision: Any) -> jax.Array:
    """(*space, batch, C) to (*space, batch, F), in one group. The kernel is never copied, which suits a large one."""
    *space, batch, channels = x.shape
    table = window.table(tuple(space)).T[:, None]
    rows = np.where(table == ABSENT, ABSENT, table * batch + np.arange(batch)[:, None])
    weights = kernel.reshape(-1, kernel.shape[-1])
    patches = pick_rows(x.reshape(1, -1, channels), rows).reshape(-1, len(weights))
    return product(patches, weights, precision).reshape(*window.outputs(tuple(space)), batch, -1)


def pooling_at_once_pays(window: Window, pool: Sizes, features: int) -> bool:
    """`convolve_and_pool` copies fewer patches than a convolution alone, and multiplies some zeros."""
    at_once = math.prod(window.in_blocks(pool).size) * (math.prod(pool) * features + _COPY_COST)
    return window.is_dense and at_once < math.prod(window.size) * math.prod(pool) * (features + _COPY_COST)


def convolve_and_pool(x: jax.Array, kernel: jax.Array, window: Window, pool: Sizes, precision: Any) -> jax.Array:
    """(C, *space, batch) to (F, *space, batch): a dense convolution in one group, and the maximum of each `pool`.

    The outputs that one pool compares all read one patch, a little larger than the kernel. So only those patches are
    cut, and multiplied by shifted copies of the kernel.
    """
    (channels, *space, batch), features, block = x.shape, kernel.shape[-1], window.in_blocks(pool)
    outputs = tuple(count // size for count, size in zip(window.outputs(tuple(space)), pool, strict=True))
    patches = pick_rows(x.reshape(channels, -1, batch), block.table(tuple(space), outputs))

    places = window._replace(padding=((0, 0),) * len(pool)).table(block.size)  # (taps, place in the pool)
    rows = np.full((channels, math.prod(block.size), math.prod(pool)), ABSENT)
    rows[:, places, np.arange(math.prod(pool))] = np.arange(len(places) * channels).reshape(-1, channels).T[..., None]
    copies = pick_rows(kernel.reshape(1, -1, features), rows).reshape(-1, math.prod(pool) * features)

    products = transposed_product(copies, patches.reshape(len(copies), -1), precision)
    return first_maximum(products.reshape(math.prod(pool), -1)).reshape(features, *outputs, batch)
