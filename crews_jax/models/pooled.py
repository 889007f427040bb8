"""`--encoder=pooled`: what happened in a view, and not when. It cannot learn a recording by its timing."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from crews_jax.models.layers import TimeConv
from crews_jax.models.noise import quick_noise

_CHANNELS, _DROPOUT = 48, 0.3


class PooledEncoder(nn.Module):
    """One convolution, then its mean and its maximum over time: a view (sample, time, feature) to z (sample, 96)."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.relu(TimeConv(_CHANNELS, width=5, stride=2, gain=1.0, name="conv_1")(x))
        if self.has_rng("dropout"):
            x *= (1 + _DROPOUT * quick_noise(self.make_rng("dropout"), x.shape)).astype(x.dtype)
        return jnp.concatenate([x.mean(axis=1), x.max(axis=1)], axis=-1)
