"""The built-in encoder as one GPU kernel in each direction, which keeps its activations out of memory.

Feature frame j reads only the input frames 4j - 3 to 4j + 3, so a kernel works through the frames on tiles of (sample,
channel). It is written in Pallas for Triton. On any other device Pallas interprets it, which is slow but equal.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton

MOST_FRAMES = 64  # the frames are unrolled
MOST_FEATURES = 64


class Weights(NamedTuple):
    """C channels and Z outputs, each a power of two from 16. Inside a kernel these are references or tiles."""

    first: Any  # (3 x feature, C)
    first_bias: Any
    second: Any  # (3, C, C)
    second_bias: Any
    last: Any  # (ceil(time / 4), C, Z)


def fits(x: jax.Array) -> bool:
    """Whether the kernel takes this view, (sample, time, feature). Triton's tiles are powers of two."""
    samples, frames, features = x.shape
    small = frames <= MOST_FRAMES and features <= MOST_FEATURES
    return samples in (16, 32, 64, 128) and small and x.dtype == jnp.float32


def _tile_width(features: int) -> int:
    return max(16, pl.next_power_of_2(features))


def _tiles(x: jax.Ref, weights: Weights, j: int) -> tuple[dict[int, jax.Array], Weights]:
    """What feature frame j reads. Features are padded with zeros as they are loaded."""
    features = weights.first.shape[0] // 3
    across, inputs = jnp.arange(_tile_width(features)), range(max(4 * j - 3, 0), min(4 * j + 4, x.shape[1] // features))
    samples, channels, real = (
        jnp.arange(x.shape[0])[:, None],
        jnp.arange(weights.first.shape[1])[None],
        across < features,
    )
    views = {t: triton.load(x.at[samples, (t * features + across)[None]], mask=real[None], other=0) for t in inputs}
    taps = [weights.first.at[(tap * features + across)[:, None], channels] for tap in range(3)]
    first = [triton.load(tap, mask=real[:, None], other=0) for tap in taps]
    second = [weights.second[tap] for tap in range(3)]
    return views, Weights(first, weights.first_bias[...], second, weights.second_bias[...], weights.last[j])


def _frame(views: dict[int, jax.Array], weights: Weights, j: int, precision: str | None) -> jax.Array:
    """Feature frame j's share of z."""
    dot = functools.partial(jnp.dot, precision=precision)

    def layer(inputs: dict[int, jax.Array], taps: jax.Array, bias: jax.Array, at: int) -> jax.Array:
        total = sum(dot(inputs[t], taps[tap]) for tap in range(3) if (t := 2 * at - 1 + tap) in inputs) + bias[None]
        return jnp.where(total > 0, total, 0)

    places = [at for at in range(2 * j - 1, 2 * j + 2) if 2 * at in views]
    hidden = {at: layer(views, weights.first, weights.first_bias, at) for at in places}
    return dot(layer(hidden, weights.second, weights.second_bias, j), weights.last)


def _forward_kernel(precision: str | None, x: jax.Ref, weights: Weights, z: jax.Ref) -> None:
    z[...] = sum(_frame(*_tiles(x, weights, j), j, precision) for j in range(weights.last.shape[0]))


def _backward_kernel(precision: str | None, x: jax.Ref, weights: Weights, slope: jax.Ref, *results: jax.Ref) -> None:
    out, total = Weights(*results), None
    for j in range(weights.last.shape[0]):
        views, tiles = _tiles(x, weights, j)
        (part,) = jax.vjp(functools.partial(_frame, views, j=j, precision=precision), tiles)[1](slope[...])
        out.last[j] = part.last
        total = part if total is None else jax.tree.map(jnp.add, total, part)
    assert total is not None
    for tap in range(3):
        out.first[tap], out.second[tap] = total.first[tap], total.second[tap]
    out.first_bias[...], out.second_bias[...] = total.first_bias, total.second_bias


def _call(kernel: Callable[..., None], result: object, *arguments: object) -> jax.Array:
    call = functools.partial(pl.pallas_call, kernel, result, compiler_params=triton.CompilerParams(num_warps=8))
    return jax.lax.platform_dependent(*arguments, cuda=call(), default=call(interpret=True))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def fused_encoder(x: jax.Array, weights: Weights, precision: str | None) -> jax.Array:
    """`ConvEncoder` before its last bias: (sample, time x feature) to (sample, Z). It has no gradient in x."""
    z = jax.ShapeDtypeStruct((len(x), weights.last.shape[2]), x.dtype)
    return _call(functools.partial(_forward_kernel, precision), z, x, weights)


def _backward(precision: str | None, saved: tuple[jax.Array, Weights], slope: jax.Array) -> tuple[jax.Array, Weights]:
    x, weights = saved
    shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), weights)
    features, channels = len(weights.first) // 3, weights.first.shape[1]
    padded = (3, _tile_width(features), channels)
    shapes = shapes._replace(first=jax.ShapeDtypeStruct(padded, x.dtype))
    slopes = Weights(*_call(functools.partial(_backward_kernel, precision), shapes, x, weights, slope))
    # NaN, not zero, so that code which asks for the input's gradient cannot go wrong in silence.
    return jnp.full_like(x, jnp.nan), slopes._replace(first=slopes.first[:, :features].reshape(-1, channels))


fused_encoder.defvjp(lambda x, weights, precision: (fused_encoder(x, weights, precision), (x, weights)), _backward)
