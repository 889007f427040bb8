"""Comparing settings: how soon each reaches a target, and how two differ on the same seeds."""

import numpy as np
import pandas as pd
import xarray as xr

from sweep_jax.reports import metrics, summary
from sweep_jax.reports.summary import Combination, StoredValue
from sweep_jax.store.status import meets


def time_to_target(results: xr.Dataset, metric: str, target: float, against: str = "round") -> pd.DataFrame:
    """A row for each setting: `against` at the first evaluation where `metric` reaches `target`.

    The mean and its interval are given only if all `runs` have `reached` it. A mean over the seeds that got there
    would favour the setting that most often does not. A run that does not measure `metric` is not counted.
    """
    better = metrics.required_direction(results, metric, f"--target={target:g}")
    metrics.require_in_every_run(results, f"--against={against}", against)
    table, axes = summary.distinct_runs(results)
    table = table[metrics.has_value(results, metric)[table.index] | ~metrics.is_sound(table)]
    curves = results[metric].values
    x = np.broadcast_to(results[against].values, curves.shape)
    there = meets(-curves, -target) if better == "lower" else meets(curves, target)
    there &= metrics.is_sound(results)[:, None]
    first = np.where(there.any(axis=1), x[np.arange(len(x)), there.argmax(axis=1)], np.nan)
    rows = []
    for setting, runs in summary.by_setting(table, axes):
        mean, half_width = summary.mean_interval(first[runs.index])
        counts = {"runs": len(runs), "reached": int(np.isfinite(first[runs.index]).sum())}
        rows.append(setting | counts | {against: float(mean), f"{against}_interval": float(half_width)})
    return pd.DataFrame(rows, columns=[*axes, "runs", "reached", against, f"{against}_interval"])


def paired_differences(
    results: xr.Dataset, metric: str, axis: str, baseline: StoredValue, against: str = "round"
) -> pd.DataFrame:
    """The final `metric` of each setting, minus that of the run with `axis=baseline` and the same seed.

    Runs with one seed see the same random draws, so the interval of their difference is often far narrower than that
    of either mean. Two runs are a pair if they agree in every other swept setting that both use. A pair in which
    either diverged or lacks the metric is `left_out`, and `pairs` counts the rest. If most are, or if a
    run was cut short, there is no mean.

    With `against`, a rising curve such as slots, each pair is compared at the most of it that both runs spent. The run
    that went further is interpolated linearly, and a pair is left out if that lies before its first evaluation.
    """
    table, axes = summary.distinct_runs(results)
    is_sound, is_cut = (pd.Series(kind(table), table.index) for kind in (metrics.is_sound, summary.is_cut_short))
    others = [name for name in axes if name != axis]
    is_baseline = table[axis] == baseline
    references = list(summary.by_setting(table[is_baseline], others))
    curves = results[metric].values
    spent = np.broadcast_to(results[against].values, curves.shape)

    def value_at(run: int, budget: float) -> float:
        known = np.isfinite(spent[run] + curves[run])
        return np.interp(budget, spent[run, known], curves[run, known], left=np.nan) if known.any() else np.nan

    def compared(ours: int, theirs: int) -> tuple[float, float]:
        if not (is_sound[ours] and is_sound[theirs]):
            return np.nan, np.nan
        if against == "round":
            return table.at[ours, metric] - table.at[theirs, metric], np.nan
        budget = min(table.at[ours, against], table.at[theirs, against])
        return value_at(ours, budget) - value_at(theirs, budget), budget

    rows = []
    for setting, runs in summary.by_setting(table[~is_baseline & (table[axis] != summary.UNUSED)], axes):
        for reference, theirs in references:
            if is_sound[runs.index].any() and is_sound[theirs.index].any() and _agree(setting, reference):
                by_seed = dict(zip(theirs["seed"], theirs.index, strict=True))
                pairs = [compared(run, by_seed[seed]) for run, seed in runs["seed"].items() if seed in by_seed]
                differences, budgets = np.array([pair for pair in pairs if np.isfinite(pair[0])]).reshape(-1, 2).T
                counts = {"pairs": len(differences), "left_out": len(pairs) - len(differences)}
                is_fair = counts["pairs"] >= counts["left_out"] and not is_cut[[*runs.index, *theirs.index]].any()
                mean, half_width = map(float, summary.mean_interval(differences if is_fair else []))
                used = {name: value for name, value in reference.items() if value != summary.UNUSED}
                found = counts | {"difference": mean, "difference_interval": half_width}
                rows.append(setting | used | found | {f"at_{against}": float(summary.mean_interval(budgets)[0])})
    at = [] if against == "round" else [f"at_{against}"]
    return pd.DataFrame(rows, columns=[*axes, "pairs", "left_out", *at, "difference", "difference_interval"])


def _agree(setting: Combination, reference: Combination) -> bool:
    return all(setting[name] == value or summary.UNUSED in (setting[name], value) for name, value in reference.items())
