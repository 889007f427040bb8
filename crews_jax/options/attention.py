"""`--aggregator=attention`: the mean of Eq 6 becomes a softmax-weighted mean over the receivers that are present."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from crews_jax.layers import Linear

SCORE_LIMIT = 4.0


class AttentionWeights(nn.Module):
    """exp(score(h_k)), (receiver, sample), for elements h (receiver, sample, feature).

    The score is bounded, so the softmax needs no maximum over the set, and subsets can still be pooled by one product.
    """

    @nn.compact
    def __call__(self, elements: jax.Array) -> jax.Array:
        score = Linear(1, name="score")(elements)[..., 0]
        return jnp.exp(SCORE_LIMIT * jnp.tanh(score / SCORE_LIMIT))
