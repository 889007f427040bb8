"""The update of one network. The server and every encoder each have an optimiser state of their own."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import optax
from jax.flatten_util import ravel_pytree

from crews_jax.learning.settings import LearningSettings
from sweep_jax.kernels.barriers import joined
from sweep_jax.layout import is_wide
from sweep_jax.parts.slots import Slot
from sweep_jax.types import PyTree, Scalar


def flat_adamw(rate: Scalar, config: LearningSettings) -> optax.GradientTransformation:
    """AdamW on all parameters as one vector, which takes a few kernels in place of a few for each layer."""
    adamw = optax.adamw(rate, weight_decay=config.weight_decay)
    if is_wide(config):
        return optax.flatten(adamw)

    def update(gradient: PyTree, state: PyTree, params: PyTree) -> tuple[PyTree, PyTree]:
        change, state = adamw.update(joined(gradient), state, joined(params))
        return ravel_pytree(params)[1](change), state

    return optax.GradientTransformation(lambda params: adamw.init(joined(params)), update)


OPTIMIZERS: Slot[Callable[..., optax.GradientTransformation]] = Slot(
    "optimizer",
    "(learning rate) -> an optax.GradientTransformation",
    {
        "adamw": flat_adamw,
        "sgd": optax.sgd,
    },
)


class Learner(NamedTuple):
    """A network's parameters, with the state of its optimiser."""

    params: PyTree
    optimizer: PyTree


def new_learner(config: LearningSettings, params: PyTree) -> Learner:
    return Learner(params, OPTIMIZERS.call(config, 0.0).init(params))


def rates(config: LearningSettings, factor: Scalar) -> tuple[Scalar, Scalar]:
    """eta_phi and eta_theta. The schedule's `factor` follows the round, however few steps a network has taken."""
    assert config.learning_rate is not None, "the config has not been completed"
    of_encoders = config.learning_rate if config.encoder_learning_rate is None else config.encoder_learning_rate
    return config.learning_rate * factor, of_encoders * factor


def descend(
    config: LearningSettings, rate: Scalar, learner: Learner, gradient: PyTree, active: jax.Array | bool
) -> Learner:
    """One step if `active`, and otherwise none: a zero gradient would not stop Adam."""
    updates, state = OPTIMIZERS.call(config, rate).update(gradient, learner.optimizer, learner.params)
    return optax.tree.where(active, Learner(optax.apply_updates(learner.params, updates), state), learner)
