"""The layers of the built-in networks, with their initial weights."""

import flax.linen as nn
import jax

SHALLOW_GAIN = 1 / 3  # initial weights within +-1 / sqrt(fan in)
DEEP_GAIN = 2.0  # He's, which keeps the signal's size through many ReLU layers


class Linear(nn.Module):
    """(..., inputs) to (..., features). Weights start uniform, with variance gain / inputs."""

    features: int
    gain: float = SHALLOW_GAIN

    @nn.compact
    def weights(self, inputs: int) -> tuple[jax.Array, jax.Array]:
        initial = nn.initializers.variance_scaling(self.gain, "fan_in", "uniform")
        kernel = self.param("kernel", initial, (inputs, self.features))
        return kernel, self.param("bias", nn.initializers.zeros, (self.features,))

    def __call__(self, x: jax.Array) -> jax.Array:
        kernel, bias = self.weights(x.shape[-1])
        return x @ kernel + bias


class TimeConv(nn.Module):
    """A convolution over time with zero padding: (sample, time, channel) to (sample, ceil(time / stride), features).

    It differs from `flax.linen.Conv` in how its kernel is stored: as a matrix (width x channel, features).
    """

    features: int
    width: int = 3
    stride: int = 1
    gain: float = SHALLOW_GAIN

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        taps, bias = Linear(self.features, self.gain, name="taps").weights(self.width * x.shape[2])
        x, kernel = nn.dtypes.promote_dtype(x, taps.reshape(self.width, -1, self.features))
        margins, axes = [(self.width // 2,) * 2], ("NTC", "TIO", "NTC")
        return jax.lax.conv_general_dilated(x, kernel, [self.stride], margins, dimension_numbers=axes) + bias


def deep_conv(x: jax.Array, features: int, width: int = 3, stride: int = 1) -> jax.Array:
    """A convolution and a ReLU, initialised for a deep stack. Call it inside a compact module."""
    return nn.relu(TimeConv(features, width, stride, DEEP_GAIN)(x))


def halve_time(x: jax.Array) -> jax.Array:
    """The maximum of each pair of frames: (sample, time, channel) to (sample, ceil(time / 2), channel)."""
    return nn.max_pool(x, (2,), (2,), "SAME")


def flatten(x: jax.Array) -> jax.Array:
    """(sample, ...) to (sample, features)."""
    return jax.lax.collapse(x, 1)


def unit_length(x: jax.Array, axis: int = -1) -> jax.Array:
    return x * jax.lax.rsqrt((x * x).sum(axis, keepdims=True) + 1e-8)
