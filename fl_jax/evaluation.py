"""Scoring the server's model on held-out samples: as a whole, and as each device would find it."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from fl_jax.classifier import classifier
from fl_jax.config import FLConfig
from fl_jax.data.dataset import Dataset, Samples
from fl_jax.learning.companions import STATISTICS
from fl_jax.learning.partitions import Shares
from fl_jax.state import State
from sweep_jax.layout import is_wide
from sweep_jax.types import Metrics, PyTree


def scores(config: FLConfig, data: Dataset, state: State, shares: Shares) -> Metrics:
    """The accuracy or the mean squared error on each held-out set, and for each device where that can be told."""
    name, metrics = "mse" if data.is_regression else "accuracy", {}
    for side, samples in (("validation", data.validation), ("test", data.test)):
        if samples is not None:
            sums, counts = _in_blocks(config, data, samples, state, shares, lambda *pair: _score(data, *pair))
            metrics[f"{side}_{name}"] = sums.sum() / counts.sum()
    if (each := _of_devices(config, data, shares, sums, counts)) is not None:
        metrics |= {
            f"device_{name}": each,
            f"worst_device_{name}": (jnp.nanmax if data.is_regression else jnp.nanmin)(each),
        }
    return metrics


def test_logits(config: FLConfig, data: Dataset, state: State, shares: Shares) -> jax.Array:
    """(samples, classes)."""
    return _in_blocks(config, data, data.test, state, shares, lambda logits, label: logits)


def _score(data: Dataset, logits: jax.Array, label: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For each sample, its right answers or its squared error in the user's units, and how many answers it has."""
    if data.target_scale is not None:
        return jnp.mean(((logits - label) * data.target_scale[1]) ** 2, axis=1), jnp.ones(len(label), int)
    right, asked = logits.argmax(axis=-1) == label, label >= 0
    return right.reshape(len(label), -1).sum(axis=1), asked.reshape(len(label), -1).sum(axis=1)


def _own_tests(config: FLConfig, data: Dataset) -> jax.Array | None:
    return data.test_client if config.partition == "given" else None


def _of_devices(
    config: FLConfig, data: Dataset, shares: Shares, sums: jax.Array, counts: jax.Array
) -> jax.Array | None:
    """(devices,): the score on each one's own test samples, or else the classes' scores mixed as in its share.

    It is NaN for a device that nothing in the test set speaks for.
    """

    def means(sums: jax.Array, counts: jax.Array, groups: jax.Array, size: int) -> jax.Array:
        return jax.ops.segment_sum(sums, groups, size) / jax.ops.segment_sum(counts, groups, size)

    if (owners := _own_tests(config, data)) is not None:
        return means(sums, counts, owners, len(shares.sizes))
    if data.train.label.ndim > 1:
        return None
    expected = means(sums, counts, data.test.label, data.classes)[jnp.asarray(data.train.label)[shares.samples]]
    return means(jnp.nan_to_num(expected), (~jnp.isnan(expected)).astype(int), shares.owners, len(shares.sizes))


def _in_blocks(
    config: FLConfig, data: Dataset, samples: Samples, state: State, shares: Shares, use: Callable[..., PyTree]
) -> PyTree:
    """`use(logits, label)` for each sample, computed in blocks.

    Where batch statistics stay local, a sample is scored with those of one device: its own, or the next in turn.
    """
    model, count = classifier(config, data), len(samples.label)
    params, size = model.unravel(state.theta), min(count, 512 if is_wide(config) else 32)
    owners = _own_tests(config, data) if samples is data.test else None

    def block(first: jax.Array) -> PyTree:
        index = jnp.minimum(first + jnp.arange(size), count - 1)
        x, label = data.batch(samples, index)
        if not model.has_statistics or STATISTICS in state.companions:
            return use(model.logits(params, x, statistics=state.companions.get(STATISTICS)), label)
        devices = index % len(shares.sizes)
        if owners is not None:
            devices = jnp.where(jnp.asarray(owners)[index] < 0, devices, jnp.asarray(owners)[index])
        alone = jax.vmap(lambda x, own: model.logits(params, x[None], statistics=own)[0])
        return use(alone(x, state.memory.statistics[devices]), label)

    blocks = jax.lax.map(block, jnp.arange(0, count, size))
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2)[:count], blocks)
