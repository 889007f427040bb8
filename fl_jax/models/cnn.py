"""The small CNN: 5x5x10, pool, 5x5x20, pool, 50, classes. It has 21,840 parameters on MNIST."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from fl_jax.models.layers import convolve, dense, uniform, with_channels
from fl_jax.models.pooled_convolution import pooled_convolution
from sweep_jax.kernels.barriers import transposed


class ConvPool(nn.Module):
    """A 5x5 convolution, a 2x2 maximum and a ReLU, on (batch, H, W, C) if `wide` and on (C, H, W, batch) if not."""

    features: int
    wide: bool

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        channels = x.shape[-1 if self.wide else 0]
        kernel = self.param("kernel", uniform(25 * channels), (5, 5, channels, self.features))
        bias = self.param("bias", uniform(25 * channels), (self.features,))
        if self.wide:
            return nn.relu(nn.max_pool(convolve(x, kernel), (2, 2), (2, 2)) + bias)
        return pooled_convolution(x, kernel, bias)


class CNN(nn.Module):
    """Images are padded with zeros until each side is a multiple of 4, and at least 16."""

    classes: int
    wide: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = with_channels(x)
        lacking = [max(16 - side, -side % 4) for side in x.shape[1:3]]
        x = jnp.pad(x, [(0, 0), *((count // 2, count - count // 2) for count in lacking), (0, 0)])
        x = x if self.wide else x.swapaxes(0, 3)
        x = ConvPool(20, self.wide, name="conv2")(ConvPool(10, self.wide, name="conv1")(x))
        x = x.transpose(0, 3, 1, 2).reshape(len(x), -1) if self.wide else transposed(x.reshape(-1, x.shape[-1]), (1, 0))
        return dense(nn.relu(dense(x, 50, "hidden", self.wide)), self.classes, "output", self.wide)
