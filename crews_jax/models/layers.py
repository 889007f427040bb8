"""Layers written as plain matrix products, which XLA runs well on every device and under any loop or vmap."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from sweep_jax.kernels.barriers import add_to_rows, product
from sweep_jax.kernels.grouped_convolution import grouped_convolve

SHALLOW_GAIN = 1 / 3  # initial weights within +-1 / sqrt(fan in)
DEEP_GAIN = 2.0  # He's, which keeps the signal's size through many ReLU layers


class Linear(nn.Module):
    """(..., inputs) to (..., features). Weights start uniform, with variance gain / inputs."""

    features: int
    gain: float = SHALLOW_GAIN
    form: str = "plain"

    @nn.compact
    def weights(self, inputs: int) -> tuple[jax.Array, jax.Array]:
        initial = nn.initializers.variance_scaling(self.gain, "fan_in", "uniform")
        kernel = self.param("kernel", initial, (inputs, self.features))
        return kernel, self.param("bias", nn.initializers.zeros, (self.features,))

    def __call__(self, x: jax.Array) -> jax.Array:
        kernel, bias = self.weights(x.shape[-1])
        rows = x.reshape(-1, x.shape[-1])
        rows = add_to_rows(product(rows, kernel), bias) if self.form == "product" else rows @ kernel + bias
        return rows.reshape(*x.shape[:-1], self.features)


class TimeConv(nn.Module):
    """A convolution over time with zero padding: (sample, time, channel) to (sample, ceil(time / stride), features).

    XLA's own CPU convolution takes a slow path inside a loop, so every form but plain multiplies shifted slices by one
    matrix.
    """

    features: int
    width: int = 3
    stride: int = 1
    gain: float = SHALLOW_GAIN
    form: str = "lean"

    def setup(self) -> None:
        self.taps = Linear(self.features, self.gain, self.form)

    def weights(self, inputs: int) -> tuple[jax.Array, jax.Array]:
        """The kernel (width, inputs, features) and the bias."""
        kernel, bias = self.taps.weights(self.width * inputs)
        return kernel.reshape(self.width, inputs, self.features), bias

    def __call__(self, x: jax.Array) -> jax.Array:
        frames, margin = x.shape[1], self.width // 2
        if self.form == "plain":
            kernel, bias = self.weights(x.shape[2])
            return grouped_convolve(x, kernel, self.stride, margin) + bias
        padded = jnp.pad(x, ((0, 0), (margin, margin), (0, 0)))
        taps = [jax.lax.slice_in_dim(padded, tap, tap + frames, self.stride, axis=1) for tap in range(self.width)]
        return self.taps(jnp.concatenate(taps, axis=-1))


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
