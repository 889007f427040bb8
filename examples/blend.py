"""A fill rule that blends what a device heard with what it had.

fl-sweep --fill=plmf,examples/blend.py:Blend --fill.weight=0.2,0.8 --seed=0..2
"""

import jax.numpy as jnp

import sweep_jax


@sweep_jax.part
class Blend:
    weight: float = sweep_jax.setting(0.5, "Trust in what was heard.", at_least=0, at_most=1)

    def __call__(self, heard, previous):
        return jnp.where(heard.received, self.weight * heard.value + (1 - self.weight) * previous, previous)
