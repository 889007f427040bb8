"""Comparing settings: how soon each reaches a target, and how two differ on the same seeds."""

import numpy as np
import pandas as pd
import xarray as xr

from sweep_jax.reports import summary
from sweep_jax.types import Value


def time_to_target(results: xr.Dataset, metric: str, target: float, against: str = "round") -> pd.DataFrame:
    """A row for each setting: `against` at the first evaluation where `metric` reaches `target`.

    The mean and its interval are given only if all `runs` have `reached` it. A mean over the seeds that got there
    would favour the setting that most often does not.
    """
    table, axes = summary.distinct_runs(results)
    curves = results[metric].values
    x = np.broadcast_to(results[against].values, curves.shape)
    there = curves <= target if summary.lower_is_better(metric) else curves >= target
    there &= (results["status"].values == "ok")[:, None]
    first = np.where(there.any(axis=1), x[np.arange(len(x)), there.argmax(axis=1)], np.nan)
    rows = []
    for setting, runs in summary.by_setting(table, axes):
        mean, half_width = summary.mean_interval(first[runs.index])
        counts = {"runs": len(runs), "reached": int(np.isfinite(first[runs.index]).sum())}
        rows.append(setting | counts | {against: float(mean), f"{against}_interval": float(half_width)})
    return pd.DataFrame(rows)


def paired_differences(results: xr.Dataset, metric: str, axis: str, baseline: Value) -> pd.DataFrame:
    """The final `metric` of each setting, minus that of the run with `axis=baseline` and the same seed.

    Runs with one seed see the same random draws, so the interval of their difference is often far narrower than that
    of either mean. Two runs are a pair if they agree in every other swept setting that both use. A pair in which
    either diverged is left out, and `pairs` counts the rest.
    """
    table, axes = summary.distinct_runs(results)
    table = table[table["status"] == "ok"]
    others = [name for name in axes if name != axis]
    is_baseline = table[axis] == baseline
    references = [
        (setting, runs.set_index("seed")[metric]) for setting, runs in summary.by_setting(table[is_baseline], others)
    ]
    rows = []
    for setting, runs in summary.by_setting(table[~is_baseline & (table[axis] != summary.UNUSED)], axes):
        for reference, theirs in references:
            if all(
                setting[name] == value or summary.UNUSED in (setting[name], value) for name, value in reference.items()
            ):
                differences = (runs.set_index("seed")[metric] - theirs).dropna()
                mean, half_width = map(float, summary.mean_interval(differences))
                used = {name: value for name, value in reference.items() if value != summary.UNUSED}
                rows.append(
                    setting | used | {"pairs": len(differences), "difference": mean, "difference_interval": half_width}
                )
    return pd.DataFrame(rows, columns=[*axes, "pairs", "difference", "difference_interval"])
