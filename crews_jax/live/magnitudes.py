"""Numbers from an edge that are NaN or far too large. Once used, they stay in Adam's moments and in the cache.

A user's encoder may give features of any size, so each is judged beside others, and not by a fixed limit.
"""

import math
import operator
import statistics
from collections.abc import Callable, Mapping, Sequence

import jax
import numpy as np

from crews_jax.config import CrewsConfig
from crews_jax.data.views import Views
from crews_jax.system import networks_of
from sweep_jax import jit_networks
from sweep_jax.types import PyTree

_FACTOR = 100
_LARGEST = float(np.sqrt(np.finfo(np.float32).max))  # whose square is finite


def peak(arrays: PyTree) -> float:
    """The largest magnitude, which is infinite if there is a NaN."""
    largest = float(np.max([np.abs(array).max(initial=0) for array in jax.tree.leaves(arrays)], initial=0))
    return math.inf if math.isnan(largest) else largest


def cause(size: float, beside: str) -> str:
    """The end of a refusal, for numbers with this `peak`."""
    return "they hold NaN or infinity" if math.isinf(size) else f"they are over {_FACTOR} times as large as {beside}"


def is_far_above(size: float, usual: float) -> bool:
    """Sizes below 1 count as 1, since a network may start from zeros."""
    return size > _FACTOR * max(usual, 1.0)


def of_others(peaks: Mapping[int, float], k: int, default: float) -> float:
    """The median of the receivers but k."""
    return statistics.median_low([size for other, size in peaks.items() if other != k] or [default])


class Outliers:
    """Judges each receiver's features beside the others', or beside the last that were used if there are no others."""

    def __init__(self, names: Sequence[str], refuse: Callable[[str], None]) -> None:
        self._names, self._refuse, self._usual = names, refuse, math.inf

    def refused(self, features: Mapping[int, np.ndarray]) -> list[int]:
        """The receivers whose features must not be used. `refuse` is told the cause of each."""
        peaks = {k: peak(z) for k, z in features.items()}
        far = [
            k for k, size in peaks.items() if size > _LARGEST or is_far_above(size, of_others(peaks, k, self._usual))
        ]
        for k in far:
            self._refuse(f"the features of {self._names[k]}, as {cause(peaks.pop(k), 'those of the other receivers')}")
        self._usual = max(peaks.values(), default=self._usual)
        return far


class FeatureScale:
    """The largest features of a training so far. Only when an edge is far above them does the server encode too."""

    def __init__(self, config: CrewsConfig, data: Views, peaks: Sequence[float] = ()) -> None:
        """Where the views are at the edges, noise as large as each one's `peaks` stands in for them."""
        self._data, self._batch_size, self._usual = data, config.batch_size, 0.0
        self._encode = jit_networks(networks_of(config, data).encode)
        noise = np.random.default_rng(0).uniform(-1, 1, (config.batch_size, *data.view_shape)).astype(np.float32)
        self._strongest = {k: size * noise for k, size in enumerate(peaks)}

    def admits(self, z: np.ndarray, k: int, encoders: PyTree) -> bool:
        """Whether z (sample, ...) can have come from receiver k, given the server's copy of all `encoders`' weights."""
        if is_far_above(size := peak(z), self._usual):
            own = peak(self._encode(jax.tree.map(operator.itemgetter(k), encoders), self._strongest_views(k)))
            if is_far_above(size, own):  # not so if the copy has diverged too, which is then the run's result
                return False
        self._usual = max(self._usual, size)
        return True

    def _strongest_views(self, k: int) -> np.ndarray:
        """A batch of them, so that an outlier in the data is not taken for a fault."""
        if k not in self._strongest:
            x = np.asarray(self._data.train.x[k])
            self._strongest[k] = x[np.abs(x).max(axis=(1, 2)).argsort()[-self._batch_size :]]
        return self._strongest[k]
