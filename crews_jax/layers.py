"""Layers written as plain matrix products, which XLA runs well on every device and under any loop or vmap."""

import flax.linen as nn
import jax
import jax.numpy as jnp

SHALLOW_GAIN = 1 / 3  # initial weights within +-1 / sqrt(fan in)
DEEP_GAIN = 2.0  # He's, which keeps the signal's size through many ReLU layers


class Linear(nn.Module):
    """(..., inputs) to (..., features). Weights start uniform, with variance gain / inputs."""

    features: int
    gain: float = SHALLOW_GAIN

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        initial = nn.initializers.variance_scaling(self.gain, "fan_in", "uniform")
        kernel = self.param("kernel", initial, (x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return (x.reshape(-1, x.shape[-1]) @ kernel + bias).reshape(*x.shape[:-1], self.features)


class TimeConv(nn.Module):
    """A convolution over time with zero padding: (sample, time, channel) to (sample, ceil(time / stride), features).

    XLA's own CPU convolution takes a slow path inside a loop, so this multiplies shifted slices by one matrix.
    """

    features: int
    width: int = 3
    stride: int = 1
    gain: float = SHALLOW_GAIN

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        frames, margin = x.shape[1], self.width // 2
        padded = jnp.pad(x, ((0, 0), (margin, margin), (0, 0)))
        taps = [jax.lax.slice_in_dim(padded, tap, tap + frames, self.stride, axis=1) for tap in range(self.width)]
        return Linear(self.features, self.gain, name="taps")(jnp.concatenate(taps, axis=-1))


def deep_conv(x: jax.Array, features: int, width: int = 3, stride: int = 1) -> jax.Array:
    """A convolution and a ReLU, initialised for a deep stack. Call it inside a compact module."""
    return nn.relu(TimeConv(features, width, stride, DEEP_GAIN)(x))


def halve_time(x: jax.Array) -> jax.Array:
    """The maximum of each pair of frames: (sample, time, channel) to (sample, ceil(time / 2), channel)."""
    if x.shape[1] % 2:
        x = jnp.concatenate([x, x[:, -1:]], axis=1)
    pairs = x.reshape(x.shape[0], x.shape[1] // 2, 2 * x.shape[2])
    first, second = jnp.split(pairs, 2, axis=-1)
    return jnp.where(first >= second, first, second)


def flatten(x: jax.Array) -> jax.Array:
    """(sample, ...) to (sample, features)."""
    return jax.lax.collapse(x, 1)


def unit_length(x: jax.Array, axis: int = -1) -> jax.Array:
    return x * jax.lax.rsqrt((x * x).sum(axis, keepdims=True) + 1e-8)
