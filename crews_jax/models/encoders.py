"""The local encoder f_k of Eq 2. The paper gives no architecture, so this one is the project's own."""

from typing import Protocol

import flax.linen as nn
import jax

from crews_jax.models.layers import Linear, TimeConv, flatten
from crews_jax.models.pooled import PooledEncoder
from crews_jax.models.wide import WideEncoder
from sweep_jax.parts.slots import Slot


class ConvEncoder(nn.Module):
    """Two convolutions over time and a linear map: a view (sample, time, feature) to z (sample, 32)."""

    channels: int = 32
    features: int = 32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for number in (1, 2):
            x = nn.relu(TimeConv(self.channels, stride=2, name=f"conv_{number}")(x))
        return Linear(self.features, name="linear")(flatten(x))


class Encoder(Protocol):
    """a flax.linen.Module from a view (sample, time, feature) to z (sample, ...), or a function that gives one."""


ENCODERS = Slot(
    "encoder",
    Encoder,
    {"conv": lambda: ConvEncoder(), "wide": lambda: WideEncoder(), "pooled": lambda: PooledEncoder()},
    owner=None,
)
