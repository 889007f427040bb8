"""A network with one hidden layer."""

import flax.linen as nn
import jax

from fl_jax.models.layers import dense


class MLP(nn.Module):
    classes: int
    width: int = 64
    form: str = "product"

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.relu(dense(x.reshape(len(x), -1), self.width, "hidden", self.form))
        return dense(x, self.classes, "output", self.form)


def after_first_product(params: dict, product: jax.Array) -> jax.Array:
    """The logits (batch, classes) from x @ W, (batch, width). The first kernel W itself is not read."""
    return nn.relu(product + params["hidden"]["bias"]) @ params["output"]["kernel"] + params["output"]["bias"]
