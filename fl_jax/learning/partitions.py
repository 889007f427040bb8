"""Which device holds each training sample. Shares are disjoint, cover the data, and are never empty."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fl_jax.data.dataset import Dataset

if TYPE_CHECKING:
    from fl_jax.config import FLConfig


class Shares(NamedTuple):
    """Device k holds samples[starts[k] : starts[k] + sizes[k]]."""

    samples: jax.Array
    sizes: jax.Array

    @property
    def starts(self) -> jax.Array:
        return jnp.cumsum(self.sizes) - self.sizes


def _even_sizes(total: int, parts: int) -> np.ndarray:
    return np.diff(np.arange(parts + 1) * total // parts)


def _owned_by(owner: jax.Array, samples: jax.Array, devices: int) -> Shares:
    return Shares(samples[jnp.argsort(owner)], jnp.bincount(owner, length=devices))


def _by_class(data: Dataset, samples: jax.Array) -> jax.Array:
    return samples[jnp.argsort(jnp.asarray(data.train.label)[samples])]


def iid(config: FLConfig, data: Dataset, devices: int, key: jax.Array) -> Shares:
    """Equal shares at random."""
    count = len(data.train.label)
    return Shares(jax.random.permutation(key, count), jnp.asarray(_even_sizes(count, devices)))


def dirichlet(config: FLConfig, data: Dataset, devices: int, key: jax.Array) -> Shares:
    """Each device gets one sample, and the rest of each class is divided in proportions drawn from Dir(alpha)."""
    order_key, share_key = jax.random.split(key)
    order = jax.random.permutation(order_key, len(data.train.label))
    rest = _by_class(data, order[devices:])
    counts = jnp.bincount(jnp.asarray(data.train.label)[rest], length=data.classes)
    # In logarithms, as the gamma draws of a small alpha underflow.
    shares = jax.nn.softmax(jax.random.loggamma(share_key, config.dirichlet_alpha, (data.classes, devices)))
    ends = jnp.round(jnp.cumsum(shares, axis=1) * counts[:, None]).astype(int)
    ends = jnp.minimum(jax.lax.cummax(ends, axis=1), counts[:, None]).at[:, -1].set(counts)
    ends += (jnp.cumsum(counts) - counts)[:, None]
    owner = jnp.searchsorted(ends.ravel(), jnp.arange(len(rest)), side="right") % devices
    return _owned_by(jnp.concatenate([jnp.arange(devices), owner]), jnp.concatenate([order[:devices], rest]), devices)


def shards(config: FLConfig, data: Dataset, devices: int, key: jax.Array) -> Shares:
    """Sort by class, cut into equal shards, and deal `shards_per_client` to each device."""
    order_key, deal_key = jax.random.split(key)
    count, pieces = len(data.train.label), devices * config.shards_per_client
    piece = jnp.repeat(jnp.arange(pieces), _even_sizes(count, pieces), total_repeat_length=count)
    owner = jax.random.permutation(deal_key, pieces)[piece] % devices
    return _owned_by(owner, _by_class(data, jax.random.permutation(order_key, count)), devices)


def given(config: FLConfig, data: Dataset, devices: int, key: jax.Array) -> Shares:
    """The data's own array `client`."""
    return _owned_by(jnp.asarray(data.client), jnp.arange(len(data.train.label)), devices)


PARTITIONS: dict[str, Callable[[FLConfig, Dataset, int, jax.Array], Shares]] = {
    "iid": iid,
    "dirichlet": dirichlet,
    "shards": shards,
    "given": given,
}
