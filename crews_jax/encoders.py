"""The local encoder f_k of Eq 2. The paper gives no architecture, so this one is the project's own."""

import flax.linen as nn
import jax

from crews_jax.layers import Linear, TimeConv, flatten


class ConvEncoder(nn.Module):
    """Two convolutions over time and a linear map: a view (sample, time, feature) to z (sample, 32)."""

    channels: int = 32
    features: int = 32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.relu(TimeConv(self.channels, stride=2, name="conv_1")(x))
        x = nn.relu(TimeConv(self.channels, stride=2, name="conv_2")(x))
        return Linear(self.features, name="linear")(flatten(x))


ENCODERS = {"conv": ConvEncoder()}
