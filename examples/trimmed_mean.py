"""An aggregation that drops each parameter's highest and lowest updates.

fl-sweep --aggregation=mean,examples/trimmed_mean.py:TrimmedMean --aggregation.share=0.1,0.3 --snr_db=0
"""

import jax.numpy as jnp

import sweep_jax


@sweep_jax.part
class TrimmedMean:
    share: float = sweep_jax.setting(0.1, "The share of the devices dropped at each end.", at_least=0, below=0.5)

    def __call__(self, updates, weights):
        # The share is traced, so it masks ranks and does not slice.
        rank, dropped = jnp.arange(len(updates)), jnp.floor(self.share * len(updates) + 1e-4)
        kept = (rank >= dropped) & (rank < len(updates) - dropped)
        return jnp.sort(updates, axis=0).mean(axis=0, where=kept[:, None])
