"""A client's rule with state: each device keeps its momentum from round to round.

fl-sweep --client=sgd,examples/local_momentum.py:Momentum --client.beta=0.5,0.9 --learning_rate=0.03
"""

import jax.numpy as jnp

import sweep_jax


@sweep_jax.part
class Momentum:
    beta: float = sweep_jax.setting(0.9, "The share of the velocity that a step keeps.", at_least=0, below=1)

    def init(self, theta):
        return jnp.zeros_like(theta)

    def __call__(self, start, local, state):
        def step(theta, gradient, velocity):
            velocity = self.beta * velocity + gradient
            return theta - local.rate * velocity, velocity

        trained, velocity = local.run(start, step, state)
        return sweep_jax.Output(trained, velocity, {"speed": jnp.linalg.norm(velocity)})
