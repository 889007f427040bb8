"""How the server joins the devices' updates."""

from collections.abc import Callable

import jax

from sweep_jax.parts.slots import Slot


class WeightedMean:
    """Eq 3: sum_k (B_k / B) update_k, (d,), from updates (K, d) and weights (K,)."""

    # It needs only that sum. So it is given the sum as one row of weight 1, and K whole models are never held.
    takes_sum = True

    def __call__(self, updates: jax.Array, weights: jax.Array) -> jax.Array:
        return (weights[:, None] * updates).sum(axis=0)


AGGREGATIONS: Slot[Callable[..., jax.Array]] = Slot(
    "aggregation", "(updates (K, d), weights (K,)) -> one update (d,)", {"mean": WeightedMean()}
)


def takes_sum(config: object) -> bool:
    return getattr(AGGREGATIONS.of(config), "takes_sum", False)
