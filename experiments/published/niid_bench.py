"""The MNIST row of NIID-Bench (Li, Diao, Chen and He, arXiv 2102.02079) at Dirichlet 0.5, as Flower replicates it.

A run is 30 million sample passes. The figure is the best test accuracy over the rounds, as it is there.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import pandas as pd

import sweep_jax
from experiments.fl import study
from experiments.fl.cost import interval
from fl_jax import FLConfig, Reception, Reply
from fl_jax.local import LocalWork, Trained

MOMENTUM, WEIGHT_DECAY = 0.9, 1e-5
AS_PYTORCH = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


class LeNet(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        dense = functools.partial(nn.Dense, kernel_init=AS_PYTORCH)
        for channels in (6, 16):
            x = nn.Conv(channels, (5, 5), padding="VALID", kernel_init=AS_PYTORCH)(x)
            x = nn.max_pool(nn.relu(x), (2, 2), (2, 2))
        x = nn.relu(dense(120)(x.reshape(len(x), -1)))
        return dense(10)(nn.relu(dense(84)(x)))


def heavy_ball(start: jax.Array, local: LocalWork, pull: float = 0, correction: jax.Array | float = 0) -> Trained:
    """SGD whose momentum begins anew in each round. FedProx's pull enters it, and SCAFFOLD's correction does not."""

    def step(y: jax.Array, gradient: jax.Array, velocity: jax.Array) -> tuple[jax.Array, jax.Array]:
        velocity = MOMENTUM * velocity + gradient + WEIGHT_DECAY * y + pull * (y - start)
        return y - local.rate * (velocity + correction), velocity

    return local.run(start, step, jnp.zeros_like(start))[0]


@sweep_jax.part
class Proximal:
    pull: float = sweep_jax.setting(0.0, "FedProx's mu. At 0 this is FedAvg.", at_least=0)

    def __call__(self, start: jax.Array, local: LocalWork) -> Trained:
        return heavy_ball(start, local, self.pull)


class Scaffold:
    def init(self, theta: jax.Array) -> jax.Array:
        return jnp.zeros_like(theta)

    def init_control(self, theta: jax.Array) -> jax.Array:
        return jnp.zeros_like(theta)

    def __call__(self, start: jax.Array, local: LocalWork, state: jax.Array, control: Reception) -> sweep_jax.Output:
        trained = heavy_ball(start, local, correction=control.value - state)
        change = (start - trained.end) / (local.rate * local.steps) - control.value
        return sweep_jax.Output(Reply(trained, change), state + change)


METHODS = {
    "FedAvg": (Proximal(), "98.89 ± 0.07"),
    "FedProx": (Proximal(pull=0.01), "99.02 ± 0.02"),
    "SCAFFOLD": (Scaffold(), "99.07 ± 0.06"),
}


def main() -> None:
    base = FLConfig(
        dataset="mnist",
        data_dir=study.FLAGS.data_dir,
        standardise=False,
        model=LeNet(),
        scheme="ideal",
        clients=10,
        partition="dirichlet",
        dirichlet_alpha=0.5,
        rounds=study.FLAGS.rounds or 50,
        eval_every=1,
        local_epochs=10,
        batch_size=64,
        learning_rate=0.01,
    )
    rules = [rule for rule, _ in METHODS.values()]
    results = study.train(sweep_jax.grid(base, client=rules, seed=range(study.FLAGS.seeds)))
    best = 100 * results["test_accuracy"].max("round").values.reshape(len(rules), -1)
    rows = [
        (name, theirs, interval(ours), " ".join(f"{each:.2f}" for each in ours))
        for (name, (_, theirs)), ours in zip(METHODS.items(), best, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["method", "published (%)", "ours (%)", "each seed"])
    study.publish("NIID-Bench", table, f"MNIST, {base.rounds} rounds, {study.FLAGS.seeds} seeds")


if __name__ == "__main__":
    study.run(main, __doc__, "niid-bench", sizes=False)
