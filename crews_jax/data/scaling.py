"""The mean and deviation by which views are standardised. They are found in float64, so that any units work."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_BLOCK_VALUES = 2**17  # standardised at once: a float64 copy of a whole file costs far more time and memory

Scale = tuple[np.ndarray, np.ndarray]


def blocks(x: np.ndarray, rows: np.ndarray) -> list[slice]:
    size = max(1, _BLOCK_VALUES // x[0].size)
    return [slice(start, start + size) for start in range(0, len(rows), size)]


def shared(x: np.ndarray, recorded: np.ndarray, rows: np.ndarray) -> Scale:
    """Each (feature,), over the `recorded` views of x (sample, receiver, time, feature) in `rows`."""

    def average(term: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        total = np.zeros(x.shape[3])
        for block in blocks(x, rows):
            frames = x[rows[block]][recorded[rows[block]]].reshape(-1, x.shape[3])
            total = np.vstack([total, term(frames)]).sum(axis=0)
        return total / (recorded[rows].sum() * x.shape[2])

    mean = average(lambda frames: frames)
    deviation = np.sqrt(average(lambda frames: (frames - mean) ** 2))
    return mean, np.where(_varies(mean, deviation), deviation, 1.0)  # a constant feature stays constant


class Moments(NamedTuple):
    """Of each receiver's training views. It is all that a server needs of them to find their scale."""

    views: np.ndarray  # (receiver,) how many there are
    mean: np.ndarray  # (receiver, feature)
    deviation: np.ndarray


def moments(x: np.ndarray, recorded: np.ndarray, rows: np.ndarray) -> Moments:
    views = recorded[rows].sum(axis=0)

    def over_views(term: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        sums = (
            np.einsum("sk,sktf->kf", recorded[rows[block]], term(x[rows[block]].astype(float)))
            for block in blocks(x, rows)
        )
        return sum(sums, np.zeros(())) / (views.clip(1)[:, None] * x.shape[2])

    mean = over_views(lambda block: block)
    return Moments(views, mean, np.sqrt(over_views(lambda block: (block - mean[:, None]) ** 2)))


def pooled(views: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> Scale:
    """`shared`, from `Moments`."""
    centre = np.average(mean, 0, views)
    spread = np.sqrt(np.average(deviation**2 + (mean - centre) ** 2, 0, views))
    return centre, np.where(_varies(centre, spread), spread, 1.0)


def levelled(views: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> Scale:
    """Each (receiver, 1, feature), such that neither a receiver's gain nor its offset changes the standardised views.

    Receiver k's level is removed first, as (x - a_k p_f - b_k) / g_k, and all then share one scale for each feature f.
    The gain g_k is the median over f of its deviation over the receivers' geometric mean. a_k and b_k fit its means to
    the receivers' mean pattern p_f. Three numbers leave it what is particular to its place: with a mean of its own for
    each feature, a receiver could not read the views of another place.
    """
    deviation = np.where(_varies(mean, deviation), deviation, 0)
    alive = views * deviation.any(axis=1) if deviation.any() else views
    over_receivers = functools.partial(np.average, axis=0, weights=alive)
    logarithm = np.ma.log(deviation)
    gain = np.exp(np.ma.median(logarithm - logarithm.mean(axis=0), axis=1).filled(0))[:, None]
    pattern, within = over_receivers(mean / gain), np.sqrt(over_receivers((deviation / gain) ** 2))
    level = np.where(views[:, None] > 0, _fitted(mean, pattern, within), pattern)
    rest = (mean - level) / gain
    centre = over_receivers(rest)
    spread = np.sqrt(within**2 + over_receivers((rest - centre) ** 2))
    return (level + gain * centre)[:, None], (gain * np.where(within > 0, spread, 1.0))[:, None]


def _fitted(mean: np.ndarray, pattern: np.ndarray, within: np.ndarray) -> np.ndarray:
    """a_k p_f + b_k (receiver, feature), nearest to `mean` in units of `within`. A constant feature keeps its mean."""
    fitted, varies = mean.copy(), within > 0
    basis = np.stack([pattern, np.ones_like(pattern)], axis=1)[varies] / within[varies, None]
    basis /= np.maximum(np.abs(basis).max(axis=0, initial=0), np.finfo(float).tiny)
    fitted[:, varies] = (mean[:, varies] / within[varies]) @ np.linalg.pinv(basis).T @ basis.T * within[varies]
    return fitted


def _varies(mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    return deviation > 1e-12 * np.abs(mean)


SCALES = {"receiver": lambda *views: levelled(*moments(*views)), "shared": shared}
OF_MOMENTS = {"receiver": levelled, "shared": pooled}
