"""FedProx, of "Federated Optimization in Heterogeneous Networks"."""

import jax

from fl_jax.learning.settings import LearningSettings
from fl_jax.local import LocalWork, Trained


def fedprox(start: jax.Array, local: LocalWork, config: LearningSettings) -> Trained:
    """Steps along grad F_k(y) + mu (y - start). `start`, (d,), is what the device holds, and not the server's model."""

    def step(y: jax.Array, gradient: jax.Array, carry: None) -> tuple[jax.Array, None]:
        return y - local.rate * (gradient + config.proximal_weight * (y - start)), carry

    return local.run(start, step)[0]
