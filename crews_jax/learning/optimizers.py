"""The update of one network. The server and every encoder each have an optimiser state of their own."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

if TYPE_CHECKING:
    from crews_jax.config import CrewsConfig

OPTIMIZERS = {
    "adamw": lambda rate, config: optax.flatten(optax.adamw(rate, weight_decay=config.weight_decay)),
    "sgd": lambda rate, config: optax.sgd(rate),
}
# From the share of the rounds that is done to a factor on the learning rate.
SCHEDULES = {"cosine": lambda done: (1 + jnp.cos(jnp.pi * done)) / 2, "constant": lambda done: 1.0}


class Learner(NamedTuple):
    """A network's parameters, with the state of its optimiser."""

    params: Any
    optimizer: Any


def _optimizer(config: "CrewsConfig", rate: Any) -> optax.GradientTransformation:
    if isinstance(config.optimizer, str):
        return OPTIMIZERS[config.optimizer](rate, config)
    return config.optimizer(rate)


def new_learner(config: "CrewsConfig", params: Any) -> Learner:
    return Learner(params, _optimizer(config, 0.0).init(params))


def descend(
    config: "CrewsConfig", rate: Any, t: jax.Array, learner: Learner, gradient: Any, active: jax.Array | bool
) -> Learner:
    """One step if `active`, and otherwise none: a zero gradient would not stop Adam.

    The schedule follows the round t, however few steps this network has taken.
    """
    optimizer = _optimizer(config, rate * SCHEDULES[config.schedule](t / config.rounds))
    updates, state = optimizer.update(gradient, learner.optimizer, learner.params)
    return optax.tree.where(active, Learner(optax.apply_updates(learner.params, updates), state), learner)
