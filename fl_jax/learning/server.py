"""The server's step. Plain SGD at rate 1 is Eq 3; the others are FedAvgM and FedAdam."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import jax

if TYPE_CHECKING:
    import optax

    from fl_jax.config import FLConfig


class ServerOptimizer(NamedTuple):
    optax_name: str
    default_rate: float
    momentum_argument: str | None = None
    options: tuple[tuple[str, float], ...] = ()


SERVER_OPTIMIZERS = {
    "sgd": ServerOptimizer("sgd", 1.0),
    "momentum": ServerOptimizer("sgd", 1.0, "momentum"),
    "adam": ServerOptimizer("adam", 0.01, "b1", (("b2", 0.99), ("eps", 1e-3))),
}


def optimizer(config: FLConfig) -> optax.GradientTransformation:
    import optax  # slow to import

    choice = SERVER_OPTIMIZERS[config.server_optimizer]
    rate = choice.default_rate if config.server_learning_rate is None else config.server_learning_rate
    momentum = {choice.momentum_argument: config.server_momentum} if choice.momentum_argument else {}
    return getattr(optax, choice.optax_name)(rate, **momentum, **dict(choice.options))


def server_step(config: FLConfig, theta: jax.Array, update: jax.Array, moments: Any) -> tuple[jax.Array, Any]:
    """Move theta, (d,), with minus the devices' mean update as its gradient."""
    step, moments = optimizer(config).update(-update, moments, theta)
    return theta + step, moments
