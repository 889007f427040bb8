"""The small CNN: 5x5x10, pool, 5x5x20, pool, 50, classes. It has 21,840 parameters on MNIST."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from fl_jax.models.byte_pool import byte_pool
from fl_jax.models.layers import dense, uniform, with_channels
from fl_jax.models.pooled_convolution import pooled_convolution
from sweep_jax.kernels.barriers import transposed
from sweep_jax.kernels.grouped_convolution import convolve, grouped_convolve


def _plain(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    return nn.relu(nn.max_pool(convolve(x, kernel), (2, 2), (2, 2)) + bias)


def _lean(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    return byte_pool(grouped_convolve(x, kernel, 1, 0), bias)


_CONV_POOLS: dict[str, Callable[..., jax.Array]] = {"plain": _plain, "lean": _lean, "product": pooled_convolution}


class ConvPool(nn.Module):
    """A 5x5 convolution, a 2x2 maximum and a ReLU, on (batch, H, W, C), or in the form product on (C, H, W, batch)."""

    features: int
    form: str

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        channels = x.shape[0 if self.form == "product" else -1]
        kernel = self.param("kernel", uniform(25 * channels), (5, 5, channels, self.features))
        bias = self.param("bias", uniform(25 * channels), (self.features,))
        return _CONV_POOLS[self.form](x, kernel, bias)


class CNN(nn.Module):
    """Images are padded with zeros until each side is a multiple of 4, and at least 16."""

    classes: int
    form: str = "product"

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = with_channels(x)
        lacking = [max(16 - side, -side % 4) for side in x.shape[1:3]]
        x = jnp.pad(x, [(0, 0), *((count // 2, count - count // 2) for count in lacking), (0, 0)])
        first, second = ConvPool(10, self.form, name="conv1"), ConvPool(20, self.form, name="conv2")
        if self.form == "product":
            x = transposed(second(first(x.swapaxes(0, 3))).reshape(-1, len(x)), (1, 0))
        else:
            x = second(first(x)).transpose(0, 3, 1, 2).reshape(len(x), -1)
        return dense(nn.relu(dense(x, 50, "hidden", self.form)), self.classes, "output", self.form)
