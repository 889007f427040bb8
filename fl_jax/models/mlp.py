"""A network with one hidden layer."""

import flax.linen as nn
import jax

from fl_jax.models.layers import dense


class MLP(nn.Module):
    classes: int
    width: int = 64

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return dense(nn.relu(dense(x.reshape(len(x), -1), self.width, "hidden")), self.classes, "output")
