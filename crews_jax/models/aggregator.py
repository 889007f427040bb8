"""The set aggregator g_phi of Eq 6.

Every server is a Flax module called as `server(z, present, order) -> logits (sample, class)`, where z is (receiver,
sample, ...), `present` is (receiver, sample), and `order` lists the receivers as they arrived. A server that ignores
`order` may also have `over_subsets`, which lets evaluation sum over the subsets exactly, and `alone`. One that answers
the losses otherwise than it answers at test time has `in_training`, with the arguments of its call.
"""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from crews_jax.models.layers import Linear
from sweep_jax.types import PyTree

_MAX_UNROLLED = 16


class SetAggregator(nn.Module):
    """Eq 6: y = Phi(mean of Psi(z_k) over k in S), with 16,502 parameters for 32 features and 6 classes.

    Attributes:
        tag: Makes a layer that marks z (receiver, sample, feature) with its sender.
    """

    classes: int
    tag: Callable[[], nn.Module] | None = None
    form: str = "plain"

    def setup(self) -> None:
        self.psi_1, self.psi_2 = Linear(48, form=self.form), Linear(128, form=self.form)
        self.phi_1, self.phi_2 = Linear(64), Linear(self.classes)
        self.identity = self.tag() if self.tag else None

    def __call__(self, z: jax.Array, present: jax.Array, order: jax.Array | None = None) -> jax.Array:
        elements = self._psi(z, present)
        weights = present.astype(elements.dtype)
        return self._phi(weighted_sum(weights / jnp.maximum(weights.sum(axis=0), 1), elements))

    def alone(self, z: jax.Array, present: jax.Array) -> jax.Array:
        """The logits from each receiver by itself, (receiver, sample, class)."""
        return self._phi(self._psi(z, present))

    def over_subsets(self, z: jax.Array, present: jax.Array, members: jax.Array) -> jax.Array:
        """The logits for each row of `members` (subset, receiver), as (subset, sample, class).

        Phi's first layer commutes with the mean, so it runs once for each receiver, and one product pools every subset.
        """
        elements = self._psi(z, present)
        members, weights = members.astype(elements.dtype), present.astype(elements.dtype)
        sums = jnp.tensordot(members, weights[..., None] * self.phi_1(elements), axes=1)
        return self.phi_2(nn.relu(sums) * (1 / jnp.maximum(members @ weights, 1))[..., None])

    def _psi(self, z: jax.Array, present: jax.Array) -> jax.Array:
        z = jnp.where(present[..., None], jax.lax.collapse(z, 2), 0)  # an absent input may hold anything, even NaN
        return nn.relu(self.psi_2(nn.relu(self.psi_1(self.identity(z) if self.identity else z))))

    def _phi(self, pooled: jax.Array) -> jax.Array:
        return self.phi_2(nn.relu(self.phi_1(pooled)))


@jax.custom_jvp
def weighted_sum(weights: jax.Array, elements: jax.Array) -> jax.Array:
    """Over the receivers. A CPU adds a few slices far faster than it reduces a leading axis."""
    if len(weights) > _MAX_UNROLLED:
        return (weights[..., None] * elements).sum(axis=0)
    return functools.reduce(jnp.add, (weights[k, :, None] * elements[k] for k in range(len(weights))))


@weighted_sum.defjvp
def _weighted_sum_jvp(primals: tuple[jax.Array, jax.Array], tangents: PyTree) -> tuple[jax.Array, jax.Array]:
    """The reduction is the better form to transpose: its gradient is one broadcast."""
    (weights, elements), (d_weights, d_elements) = primals, tangents
    return weighted_sum(*primals), (d_weights[..., None] * elements + weights[..., None] * d_elements).sum(axis=0)
