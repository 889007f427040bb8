"""A CREWS alignment whose consensus weighs each receiver by how often it has arrived.

crews-sweep --alignment=elastic,examples/weighted_alignment.py:ByArrivals --condition=straggler_reversal --seed=0..2
"""

import jax
import jax.numpy as jnp

import sweep_jax


@sweep_jax.part
class ByArrivals:
    power: float = sweep_jax.setting(1.0, "The weights are the counts to this power; 0 is Eq 9.", at_least=0, at_most=4)

    def __call__(self, encoders, participation, config):
        weights = jax.nn.softmax(self.power * jnp.log1p(participation.counts))

        def pulled(theta):
            return theta + config.align_strength * (jnp.tensordot(weights, theta, 1) - theta)

        return jax.tree.map(pulled, encoders)
