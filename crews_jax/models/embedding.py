"""`--identity`: a learned embedding of each receiver, added to its features before the pooling."""

import flax.linen as nn
import jax


class ReceiverEmbedding(nn.Module):
    """z_k + e_k, for z (receiver, sample, feature). It follows the sender, so arrival order still has no effect."""

    @nn.compact
    def __call__(self, z: jax.Array) -> jax.Array:
        embedding = self.param("embedding", nn.initializers.normal(0.3), (z.shape[0], z.shape[-1]))
        return z + embedding[:, None]
