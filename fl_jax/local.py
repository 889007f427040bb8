"""Local training (Eq 2)."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from sweep_jax.kernels.lockstep import greatest_in_batch

if TYPE_CHECKING:
    from fl_jax.config import FLConfig


class Problem(NamedTuple):
    """The devices' losses F_k (Eq 1)."""

    sizes: jax.Array  # (devices,) B_k
    steps: jax.Array  # (devices,) tau
    # (params, device, key, step) -> the loss on that step's minibatch. The key is one for all of a device's steps.
    loss: Callable[[Any, jax.Array, jax.Array, jax.Array], jax.Array]
    unravel: Callable[[jax.Array], Any] = lambda theta: theta  # (d,) -> params; `ravel_pytree` must undo it
    # (rate, device, start, key, theta) -> what `local_sgd` gives, where the losses allow a faster way to it.
    fast_sgd: Callable[..., Trained] | None = None


class Trained(NamedTuple):
    end: jax.Array  # (d,) theta_{k,tau+1}
    loss: jax.Array  # the mean of the steps' minibatch losses
    drift: jax.Array  # the mean of ||theta_{k,i} - theta||^2 over i = 1..tau


def local_sgd(
    config: FLConfig, problem: Problem, device: jax.Array, start: jax.Array, key: jax.Array, theta: jax.Array
) -> Trained:
    """Take tau steps of SGD from `start`, (d,). The server's `theta` serves only to measure the drift."""
    if problem.fast_sgd:
        return problem.fast_sgd(config.learning_rate, device, start, key, theta)
    steps = problem.steps[device]

    def step(index: jax.Array, carry: tuple[Any, jax.Array, jax.Array]) -> tuple[Any, jax.Array, jax.Array]:
        params, losses, drifts = carry
        taken = index < steps  # under vmap, a device that has finished waits for the others at a rate of 0
        loss, pull_back = jax.vjp(lambda params: problem.loss(params, device, key, index), params)
        (change,) = pull_back(jnp.where(taken, -config.learning_rate, 0).astype(loss.dtype))  # -eta times the gradient
        drift = jnp.sum((ravel_pytree(params)[0] - theta) ** 2)
        return jax.tree.map(jnp.add, params, change), losses + taken * loss, drifts + taken * drift

    zero = jnp.zeros((), start.dtype)
    params, losses, drifts = jax.lax.fori_loop(0, greatest_in_batch(steps), step, (problem.unravel(start), zero, zero))
    return Trained(ravel_pytree(params)[0], losses / steps, drifts / steps)
