"""Federated averaging of the MNIST CNN over an ideal channel, in FedJAX."""

from collections.abc import Callable
from typing import Any

import fedjax
import flax.linen as nn
import jax
import numpy as np
import optax

from benchmarks.peers.harness import serve


class CNN(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        uniform = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        for features in (10, 20):
            x = nn.relu(nn.max_pool(nn.Conv(features, (5, 5), padding="VALID", kernel_init=uniform)(x), (2, 2), (2, 2)))
        x = nn.relu(nn.Dense(50, kernel_init=uniform)(x.reshape(len(x), -1)))
        return nn.Dense(10, kernel_init=uniform)(x)


def loss(params: Any, batch: dict[str, jax.Array], key: jax.Array) -> jax.Array:
    return optax.softmax_cross_entropy_with_integer_labels(CNN().apply(params, batch["x"]), batch["label"]).mean()


def prepare(job: Any) -> Callable[[list[dict[str, Any]]], list[float]]:
    vars(jax)["tree_map"] = jax.tree.map  # FedJAX still calls it by this name
    with np.load(job.data) as arrays:
        x, test_x = (np.moveaxis(arrays[name], 1, -1) for name in ("x", "test_x"))
        label, test_label = arrays["label"], arrays["test_label"]
    batches = fedjax.ShuffleRepeatBatchHParams(job.batch_size, num_epochs=None, num_steps=job.local_steps)
    optimizers = fedjax.optimizers.sgd(job.learning_rate), fedjax.optimizers.sgd(1.0)
    algorithm = fedjax.algorithms.fed_avg.federated_averaging(jax.grad(loss), *optimizers, batches)
    init, apply = jax.jit(CNN().init), jax.jit(CNN().apply)

    def run(seed: int) -> float:
        shares = np.random.default_rng(seed).permutation(len(x)).reshape(job.clients, -1)
        key = jax.random.PRNGKey(seed)
        clients = [
            (k, fedjax.ClientDataset({"x": x[rows], "label": label[rows]}), key) for k, rows in enumerate(shares)
        ]
        state = algorithm.init(init(key, x[:1]))
        for t in range(job.rounds):
            state, _ = algorithm.apply(state, clients)
            if (t + 1) % job.eval_every == 0 or t + 1 == job.rounds:
                logits = np.concatenate([apply(state.params, block) for block in np.split(test_x, 40)])
        return float(np.mean(logits.argmax(1) == test_label))

    return lambda runs: [run(**settings) for settings in runs]


if __name__ == "__main__":
    serve(prepare, compiles=True)
