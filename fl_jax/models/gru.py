"""A recurrent network for tokens and for time series."""

import flax.linen as nn
import jax


class GRU(nn.Module):
    """(batch, length) tokens, or (batch, time, channel), to logits from the last state or from each position's."""

    classes: int
    width: int
    vocabulary: int = 0
    at_each_position: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = (
            nn.Embed(self.vocabulary, self.width, embedding_init=nn.initializers.normal(1.0))(x)
            if self.vocabulary
            else x
        )
        states = jax.numpy.asarray(nn.RNN(nn.GRUCell(self.width))(x))
        return nn.Dense(self.classes)(states if self.at_each_position else states[:, -1])
