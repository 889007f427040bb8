"""EfficientFi (Yang et al., 2022): the edge sends codes of a learned codebook, and the server classifies them."""

import math
from typing import TYPE_CHECKING

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from crews_jax.baselines.concatenation import in_arrival_order
from crews_jax.baselines.sizes import scaled
from crews_jax.layers import Linear, TimeConv, flatten, halve_time, unit_length

if TYPE_CHECKING:
    from crews_jax.config import CrewsConfig


def quantise(features: jax.Array, codebook: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Replace each unit vector of `features` (sample, time, channel) by the nearest of `codebook` (code, channel).

    Returns the codes, whose gradient passes straight through to the features, and the codebook and commitment losses
    together, (sample,).
    """
    nearest = jnp.argmax(stop_gradient(features @ codebook.T), axis=-1)
    codes = codebook[nearest]
    loss = (codes - stop_gradient(features)) ** 2 + (features - stop_gradient(codes)) ** 2
    return stop_gradient(codes) + (features - stop_gradient(features)), loss.mean(axis=(1, 2))


class EfficientFiEncoder(nn.Module):
    """A view (sample, time, feature) to codes (sample, time / 4, 32). Training also rebuilds the view."""

    size: float

    @nn.compact
    def __call__(self, view: jax.Array) -> jax.Array:
        x = nn.relu(TimeConv(32, stride=2)(view))
        x = halve_time(nn.relu(TimeConv(32)(x)))
        for published in (64, 96):
            x = nn.relu(TimeConv(scaled(published, self.size))(x))
        # Features and codes have unit length, which keeps the codebook from collapsing onto a few codes.
        codebook = self.param("codebook", nn.initializers.normal(0.2), (scaled(512, self.size, at_least=128), 32))
        codes, code_loss = quantise(unit_length(Linear(32)(x)), unit_length(codebook))
        codes *= math.sqrt(32)  # entries of about unit size

        hidden = nn.relu(TimeConv(scaled(96, self.size), name="decoder_1")(codes))
        rebuilt = flatten(Linear(4 * view.shape[2], name="decoder_2")(hidden))[:, : math.prod(view.shape[1:])]
        self.sow("losses", "compression", code_loss + ((rebuilt - flatten(view)) ** 2).mean(axis=1))
        return codes


class EfficientFiServer(nn.Module):
    classes: int
    size: float

    @nn.compact
    def __call__(self, z: jax.Array, present: jax.Array, order: jax.Array) -> jax.Array:
        x = Linear(scaled(96, self.size, at_least=64))(in_arrival_order(z, present, order))
        for _ in range(2):
            x = nn.relu(TimeConv(scaled(96, self.size))(x))
        return Linear(self.classes)(nn.relu(Linear(128)(flatten(x))))


def modules(config: "CrewsConfig", classes: int) -> tuple[nn.Module, nn.Module]:
    return EfficientFiEncoder(config.baseline_size), EfficientFiServer(classes, config.baseline_size)
