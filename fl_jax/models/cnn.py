"""The small CNN: 5x5x10, pool, 5x5x20, pool, 50, classes. It has 21,840 parameters on MNIST."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from fl_jax.models.layers import dense, square_conv, with_channels


class CNN(nn.Module):
    """Images are padded with zeros until each side is a multiple of 4, and at least 16."""

    classes: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = with_channels(x)
        lacking = [max(16 - side, -side % 4) for side in x.shape[1:3]]
        x = jnp.pad(x, [(0, 0), *((count // 2, count - count // 2) for count in lacking), (0, 0)])
        for name, features in (("conv1", 10), ("conv2", 20)):
            x = square_conv(x.shape[-1], features, 5, padding="VALID", name=name)(x)
            x = nn.relu(nn.max_pool(x, (2, 2), (2, 2)))
        x = x.transpose(0, 3, 1, 2).reshape(len(x), -1)  # the hidden layer's rows go by channel first
        return dense(nn.relu(dense(x, 50, "hidden")), self.classes, "output")
