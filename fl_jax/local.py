"""Local training (Eq 2)."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

if TYPE_CHECKING:
    from fl_jax.config import FLConfig


class Problem(NamedTuple):
    """The devices' losses F_k (Eq 1)."""

    sizes: jax.Array  # (devices,) B_k
    steps: jax.Array  # (devices,) tau
    # (params, device, key, step) -> the loss on that step's minibatch. The key is one for all of a device's steps.
    loss: Callable[[Any, jax.Array, jax.Array, jax.Array], jax.Array]
    unravel: Callable[[jax.Array], Any] = lambda theta: theta  # (d,) -> params; `ravel_pytree` must undo it


class Trained(NamedTuple):
    end: jax.Array  # (d,) theta_{k,tau+1}
    loss: jax.Array  # the mean of the steps' minibatch losses
    drift: jax.Array  # the mean of ||theta_{k,i} - theta||^2 over i = 1..tau


def local_sgd(
    config: FLConfig, problem: Problem, device: jax.Array, start: jax.Array, key: jax.Array, theta: jax.Array
) -> Trained:
    """Take tau steps of SGD from `start`, (d,). The server's `theta` serves only to measure the drift."""
    steps = problem.steps[device]

    def step(index: jax.Array, carry: tuple[Any, jax.Array, jax.Array]) -> tuple[Any, jax.Array, jax.Array]:
        params, losses, drifts = carry
        loss, gradient = jax.value_and_grad(problem.loss)(params, device, key, index)
        drift = jnp.sum((ravel_pytree(params)[0] - theta) ** 2)
        params = jax.tree.map(lambda weight, slope: weight - config.learning_rate * slope, params, gradient)
        return params, losses + loss, drifts + drift

    zero = jnp.zeros((), start.dtype)
    params, losses, drifts = jax.lax.fori_loop(0, steps, step, (problem.unravel(start), zero, zero))
    return Trained(ravel_pytree(params)[0], losses / steps, drifts / steps)
