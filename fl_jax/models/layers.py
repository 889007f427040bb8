"""Flax's layers, with weights and biases that start uniform in +-1/sqrt(fan in), as PyTorch's do."""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp


def uniform(fan_in: int) -> Callable[..., jax.Array]:
    def init(key: jax.Array, shape: tuple[int, ...], dtype: jnp.dtype = jnp.float32) -> jax.Array:
        # Drawn flat, as a draw in four dimensions takes far longer to compile.
        return jax.random.uniform(key, (math.prod(shape),), dtype, -(fan_in**-0.5), fan_in**-0.5).reshape(shape)

    return init


def dense(x: jax.Array, features: int, name: str) -> jax.Array:
    """(batch, inputs) -> (batch, features), inside a compact module."""
    init = uniform(x.shape[-1])
    return nn.Dense(features, kernel_init=init, bias_init=init, name=name)(x)


def square_conv(channels: int, features: int, size: int, **options: Any) -> nn.Conv:
    """For (batch, height, width, `channels`)."""
    init = uniform(size * size * channels)
    return nn.Conv(features, (size, size), kernel_init=init, bias_init=init, **options)


def with_channels(images: jax.Array) -> jax.Array:
    """(batch, height, width, channel), from that or (batch, height, width)."""
    return images.reshape(*images.shape[:3], -1)
