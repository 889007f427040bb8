"""The form `lean`, for an accelerator: under vmap the clients' channels lie side by side, and few bytes are moved."""

from typing import Any

import jax
import jax.numpy as jnp

from sweep_jax.kernels.byte_pool import byte_pool
from sweep_jax.kernels.grouped_convolution import grouped_convolve
from sweep_jax.kernels.lean_norm import channel_affine, channel_total
from sweep_jax.kernels.windows import Window
from sweep_jax.rewrite import patterns
from sweep_jax.rewrite.laid import Form, Laid, Step
from sweep_jax.rewrite.program import Operation

_MOST_TAPS = 5  # up to here, the patches of a series move fewer bytes than the transposes around a convolution


def convolution(operation: Operation) -> Step | None:
    if not (found := patterns.convolution(operation)):
        return None
    is_short = len(found.window.size) == 1 and found.window.size[0] <= _MOST_TAPS and found.groups == 1
    convolve = _convolve_series if is_short else grouped_convolve

    def run(x: Laid, kernel: Laid) -> Laid:
        arrays = x.view(found.of_input.channels_last), kernel.view(found.kernel_order)
        return Laid(convolve(*arrays, found.window, found.precision), found.of_result.channels_last)

    return Step(run, found.inputs)


def _convolve_series(x: jax.Array, kernel: jax.Array, window: Window, precision: Any) -> jax.Array:
    """Shifted slices of x (batch, time, C) times one matrix."""
    taps, stride, padding, dilation, spacing = next(zip(*window, strict=True))
    (frames,) = window.outputs(x.shape[1:2])
    padded = jax.lax.pad(x, jnp.zeros((), x.dtype), ((0, 0, 0), (*padding, spacing - 1), (0, 0, 0)))
    span = (frames - 1) * stride + 1
    slices = [jax.lax.slice_in_dim(padded, tap * dilation, tap * dilation + span, stride, 1) for tap in range(taps)]
    patches = jax.lax.collapse(jnp.concatenate(slices, axis=-1), 0, 2)
    return jax.lax.dot(patches, jax.lax.collapse(kernel, 0, 2), precision=precision).reshape(len(x), frames, -1)


def max_pool(operation: Operation) -> Step | None:
    found = patterns.max_pool(operation)
    if not found or not found.window.tiles:
        return None
    unpooled = [axis for axis, size in enumerate(found.window.size) if size == 1]
    channels = [axis for bias in found.bias for axis, size in enumerate(bias.shape) if size > 1] or unpooled
    if not channels:
        return None

    def run(x: Laid, bias: Laid | None = None) -> Laid:
        last = max(channels, key=x.order.index)
        order = (*(axis for axis in x.order if axis != last), last)
        images = x.view(order)
        shift = jnp.broadcast_to(jnp.zeros((), images.dtype) if bias is None else bias.array.ravel(), images.shape[-1:])
        return Laid(byte_pool(images, shift, found.window.along(order[:-1]).size, found.rectifies), order)

    return Step(run, [found.x, *found.bias])


def affine(operation: Operation) -> Step | None:
    """On images, which a grouped convolution has made or will read."""
    if not (found := patterns.affine(operation)) or len(found.x.shape) < 4:
        return None

    def run(x: Laid, *operands: Laid) -> Laid:
        gain, shift = found.gain_and_shift(x, *operands)
        shape = (*shift.shape[:-1], x.array.shape[-1])
        gain = jnp.ones_like(shift) if gain is None else gain
        y = channel_affine(x.array, jnp.broadcast_to(gain, shape), jnp.broadcast_to(shift, shape))
        return Laid(jax.nn.relu(y) if found.rectifies else y, x.order)

    return Step(run, [found.x, *found.operands])


def total(operation: Operation) -> Step | None:
    found = patterns.total(operation)
    return found.by(channel_total) if found and len(found.x.shape) >= 4 else None


FORM = Form((convolution, max_pool, affine, total), Laid.view)
