"""Layers whose weights and biases start uniform in +-1/sqrt(fan in), as PyTorch's do."""

import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from sweep_jax.kernels.barriers import product


def uniform(fan_in: int) -> Callable[..., jax.Array]:
    def init(key: jax.Array, shape: tuple[int, ...], dtype: jnp.dtype = jnp.float32) -> jax.Array:
        # Drawn flat, as a draw in four dimensions takes far longer to compile.
        return jax.random.uniform(key, (math.prod(shape),), dtype, -(fan_in**-0.5), fan_in**-0.5).reshape(shape)

    return init


def dense(x: jax.Array, features: int, name: str, form: str) -> jax.Array:
    """(batch, inputs) -> (batch, features), inside a compact module."""
    init, dot = uniform(x.shape[-1]), (lambda x, kernel, *_, **__: product(x, kernel)) if form == "product" else None
    return nn.Dense(features, kernel_init=init, bias_init=init, dot_general=dot, name=name)(x)


def with_channels(images: jax.Array) -> jax.Array:
    """(batch, height, width, channel), from that or (batch, height, width)."""
    return images.reshape(*images.shape[:3], -1)
