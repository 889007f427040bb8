"""Which device holds each training sample. The built-in shares are disjoint, cover the data, and are never empty."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fl_jax.data.dataset import Dataset
from fl_jax.learning.settings import LearningSettings
from sweep_jax import InputError
from sweep_jax.parts.slots import Slot
from sweep_jax.parts.trial import expect


class Shares(NamedTuple):
    """Device k holds samples[starts[k] : starts[k] + sizes[k]]."""

    samples: jax.Array
    sizes: jax.Array

    @property
    def starts(self) -> jax.Array:
        return jnp.cumsum(self.sizes) - self.sizes

    @property
    def owners(self) -> jax.Array:
        """The device of each entry of `samples`, and the number of devices for one that none holds."""
        return jnp.searchsorted(jnp.cumsum(self.sizes), jnp.arange(len(self.samples)), side="right")


def _even_sizes(total: int, parts: int) -> np.ndarray:
    return np.diff(np.arange(parts + 1) * total // parts)


def _owned_by(owner: jax.Array, samples: jax.Array, devices: int) -> Shares:
    return Shares(samples[jnp.argsort(owner)], jnp.bincount(owner, length=devices))


def _by_class(data: Dataset, samples: jax.Array) -> jax.Array:
    return samples[jnp.argsort(jnp.asarray(data.groups[0])[samples])]


def iid(data: Dataset, devices: int, key: jax.Array) -> Shares:
    """Equal shares at random."""
    count = len(data.train.label)
    return Shares(jax.random.permutation(key, count), jnp.asarray(_even_sizes(count, devices)))


def dirichlet(data: Dataset, devices: int, key: jax.Array, config: LearningSettings) -> Shares:
    """Each device gets one sample, and the rest of each class is divided in proportions drawn from Dir(alpha)."""
    order_key, share_key = jax.random.split(key)
    order = jax.random.permutation(order_key, len(data.train.label))
    rest, (groups, kinds) = _by_class(data, order[devices:]), data.groups
    counts = jnp.bincount(jnp.asarray(groups)[rest], length=kinds)
    # In logarithms, as the gamma draws of a small alpha underflow.
    shares = jax.nn.softmax(jax.random.loggamma(share_key, config.dirichlet_alpha, (kinds, devices)))
    ends = jnp.round(jnp.cumsum(shares, axis=1) * counts[:, None]).astype(int)
    ends = jnp.minimum(jax.lax.cummax(ends, axis=1), counts[:, None]).at[:, -1].set(counts)
    ends += (jnp.cumsum(counts) - counts)[:, None]
    owner = jnp.searchsorted(ends.ravel(), jnp.arange(len(rest)), side="right") % devices
    return _owned_by(jnp.concatenate([jnp.arange(devices), owner]), jnp.concatenate([order[:devices], rest]), devices)


def shards(data: Dataset, devices: int, key: jax.Array, config: LearningSettings) -> Shares:
    """Sort by class, cut into equal shards, and deal `shards_per_client` to each device."""
    order_key, deal_key = jax.random.split(key)
    count, pieces = len(data.train.label), devices * config.shards_per_client
    piece = jnp.repeat(jnp.arange(pieces), _even_sizes(count, pieces), total_repeat_length=count)
    owner = jax.random.permutation(deal_key, pieces)[piece] % devices
    return _owned_by(owner, _by_class(data, jax.random.permutation(order_key, count)), devices)


def given(data: Dataset, devices: int, key: jax.Array) -> Shares:
    """The data's own array `client`."""
    return _owned_by(jnp.asarray(data.client), jnp.arange(len(data.train.label)), devices)


PARTITIONS: Slot[Callable[..., Shares | jax.Array]] = Slot(
    "partition",
    "(data, devices, key) -> the device that holds each sample of data.train, whole numbers (samples,)",
    {"iid": iid, "dirichlet": dirichlet, "shards": shards, "given": given},
)


def shares_of(config: LearningSettings, data: Dataset, devices: int, key: jax.Array) -> Shares:
    """The config's partition. A sample whose device is outside 0..devices-1 is held by none."""
    result, samples = PARTITIONS.call(config, data, devices, key), jnp.arange(len(data.train.label))
    if isinstance(result, Shares):
        return expect(result, Shares(samples, jnp.zeros(devices)))
    if not jnp.issubdtype(jnp.result_type(expect(result, samples)), jnp.integer):
        raise InputError(f"it gives {jnp.result_type(result)}, where whole numbers are needed")
    return _owned_by(jnp.where(result < 0, devices, result), samples, devices)
