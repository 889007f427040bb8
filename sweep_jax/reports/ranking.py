"""Which settings may be ranked against each other, and which of them the seeds tell from the leader."""

import collections
import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from sweep_jax.reports import metrics, summary

LEVEL = 0.05
BEST, MAY_BE_BEST, BEHIND, NOT_RANKED = "best", "may be best", "behind", "not ranked"
LEADING = (BEST, MAY_BE_BEST)
_ROUNDING = 1e-6  # of float32, relative
_NUMBERS = re.compile(r"[-+0-9.e:]*")  # as a setting with several numbers is stored


def takes_names(column: pd.Series) -> bool:
    return any(isinstance(v, str) and v != "none" and not _NUMBERS.fullmatch(v) for v in column.unique())


def held_equal(results: xr.Dataset, table: pd.DataFrame, axes: Sequence[str], metric: str) -> list[str]:
    """The swept settings of which `metric` must not name a best value.

    A setting of the data changes the test itself. A number is a condition or is tuned, and only validation data may
    tune it. The other settings tell methods apart.
    """

    def is_number(column: pd.Series) -> bool:
        return not takes_names(column) and not any(isinstance(value, bool | np.bool_) for value in column.unique())

    of_data, may_tune = results.attrs.get("data_settings", "").split(), metric.startswith(metrics.VALIDATION)
    return [name for name in axes if name in of_data or (not may_tune and is_number(table[name]))]


def entry(runs: pd.DataFrame, metric: str) -> pd.Series:
    """What a setting is ranked by. It is empty if a run diverged, as the survivors would flatter the setting."""
    values = summary.replicates(runs, metric)
    return values if metrics.is_sound(runs).all() else values[:0]


def verdicts(entries: Sequence[pd.Series], better: str) -> list[str]:
    """A verdict for each entry, which holds a setting's value for each seed or fold.

    The leader has the best mean. Another entry is `BEHIND` if a two-sided t-test against the leader gives p <= 0.05,
    after Benjamini and Hochberg's correction for their number. The leader is `BEST` if all are, and otherwise it and
    the rest `MAY_BE_BEST`. Without a second entry, or a second seed of the leader, all are `NOT_RANKED`.
    """
    found = [NOT_RANKED] * len(entries)
    scores = {at: each if better == "higher" else -each for at, each in enumerate(entries) if len(each)}
    if len(scores) < 2:
        return found
    first = max(scores, key=lambda at: (scores[at].mean(), len(scores[at])))
    if len(leader := scores.pop(first)) < 2:
        return found
    from scipy import stats  # slow to import

    alike = collections.defaultdict(list)
    for at, each in scores.items():
        alike[each.index.name, *each.index].append(at)
    places = [at for group in alike.values() for at in group]
    p = np.concatenate([_p_values(leader, [scores[at] for at in group]) for group in alike.values()])
    is_behind = np.atleast_1d(stats.false_discovery_control(p)) <= LEVEL
    for at, behind in zip(places, is_behind, strict=True):
        found[at] = BEHIND if behind else MAY_BE_BEST
    found[first] = BEST if is_behind.all() else MAY_BE_BEST
    return found


def _p_values(leader: pd.Series, rivals: Sequence[pd.Series]) -> np.ndarray:
    """(rival,), for rivals with one index: paired over the seeds that they share with the leader, or else Welch's."""
    from scipy import stats

    index, ours, theirs = rivals[0].index, leader.to_numpy(float)[None], np.array(rivals, float)
    if len(index) < 2:
        return np.ones(len(rivals))
    shared = leader.index.intersection(index) if index.name == leader.index.name else index[:0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # of runs that do not vary
        rounding = _ROUNDING * np.abs(ours).mean()
        test = stats.ttest_ind(ours, theirs, axis=1, equal_var=False)
        t, freedom = test.statistic, test.df
        if len(shared) > 1:
            gaps = leader.loc[shared].to_numpy(float) - theirs[:, index.get_indexer(shared)]
            paired = stats.ttest_1samp(gaps, 0, axis=1)
            # An accuracy moves in steps, so two gaps are often equal by chance, which would read as certainty.
            is_sound = (len(shared) > 2) | (np.ptp(gaps, axis=1) > rounding)
            t, freedom = np.where(is_sound, paired.statistic, t), np.where(is_sound, paired.df, freedom)
        if index.name == "fold":  # Nadeau and Bengio's correction, since folds share training samples
            t = t / np.sqrt(1 + len(index) / (len(index) - 1))
        p = np.minimum(2 * stats.t.sf(t, freedom), 1)
        return np.where(np.isnan(p) | (ours.mean() - theirs.mean(axis=1) <= rounding), 1, p)


def foremost(results: xr.Dataset, groups: Sequence[pd.DataFrame], metric: str, count: int) -> tuple[list[int], str]:
    """Which `count` groups of runs a crowded figure shows, and how they were picked: never by their test scores."""
    judge = metrics.validation_of(results, metric)
    way = judge and (metrics.direction(results, judge) or metrics.direction(results, metric))
    if not judge or not way:
        places = np.linspace(0, len(groups) - 1, count).round().astype(int)
        return places.tolist(), f"{count} of {len(groups):,}, spread over the grid"
    means = [(1 if way == "lower" else -1) * summary.replicates(runs, judge).mean() for runs in groups]
    order = np.lexsort([means, [(~metrics.is_sound(runs)).mean() for runs in groups]])
    end = "lowest" if way == "lower" else "highest"
    return order[:count].tolist(), f"the {end} {count} of {len(groups):,} by {judge}"
