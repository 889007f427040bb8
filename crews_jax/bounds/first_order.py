"""The first-order claims of Appendices A and B, each as a measured value beside the paper's expression."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from sweep_jax.types import Numbers, PyTree


class Claim(NamedTuple):
    measured: jax.Array
    printed: jax.Array


def pooling_gradient(
    embed: Callable[[Numbers, jax.Array], jax.Array],
    loss: Callable[[jax.Array], jax.Array],
    psi: Numbers,
    features: jax.Array,
    mean: bool = True,
) -> Claim:
    """Appendix A: ||grad_psi L_nom||, and its upper bound sum_k ||J_k|| ||grad_h L_nom|| / |S| (Eq 20).

    Args:
        embed: Psi, `(psi, feature) -> (width,)`.
        loss: The loss as a function of the pooled embedding h (width,).
        psi: The parameters of Psi.
        features: One sample's features from the receivers in S, (|S|, feature).
        mean: Pool by the mean (Eq 17), or else by the sum, which drops the factor 1/|S| (Eq 22).
    """
    point, unravel = ravel_pytree(psi)
    share = 1 / len(features) if mean else 1

    def embeddings(flat: jax.Array) -> jax.Array:
        return jax.vmap(embed, (None, 0))(unravel(flat), features)

    gradient = jax.grad(lambda flat: loss(share * embeddings(flat).sum(0)))(point)
    slope = jax.grad(loss)(share * embeddings(point).sum(0))
    jacobian_norms = jnp.linalg.norm(jax.jacrev(embeddings)(point), 2, axis=(1, 2))
    return Claim(jnp.linalg.norm(gradient), share * jacobian_norms.sum() * jnp.linalg.norm(slope))


def stale_loss_change(
    loss: Callable[[Numbers, Any], jax.Array],
    theta: PyTree,
    learning_rate: float,
    trained_on: Numbers,
    measured_on: Numbers,
) -> Claim:
    """Appendix B: how much higher the loss is with an encoder one SGD step old, and its first-order value.

    `loss(theta, batch)` is the server's loss as a function of one encoder. It steps from `theta` on the batch
    `trained_on`. The first-order value is eta <g(trained_on), g(measured_on)>. With one batch for both, that is
    eta ||J' grad_z L||^2 >= 0 (Eq 25); with two, it has either sign.
    """
    point, unravel = ravel_pytree(theta)
    loss_and_gradient = jax.value_and_grad(lambda flat, batch: loss(unravel(flat), batch))
    lag = learning_rate * loss_and_gradient(point, trained_on)[1]
    fresh, slope = loss_and_gradient(point - lag, measured_on)
    return Claim(loss(theta, measured_on) - fresh, lag @ slope)
