"""What a reader asks first: which setting is best, which settings matter, and where runs diverged."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from sweep_jax.reports import summary
from sweep_jax.reports.page import Section

MAX_LEADERS = 5


def sections(results: xr.Dataset, metric: str) -> list[Section]:
    table, axes = summary.distinct_runs(results)
    good, axes = table[table["status"] == "ok"], [name for name in axes if name != "fold"]
    found = [Section("overview", "Overview", _overview(table, axes))]
    if axes and good[metric].notna().any():
        if summary.direction(results, metric):
            found.append(_leaders(results, table, axes, metric))
        found.append(_effects(good.dropna(subset=[metric]), axes, metric))
    return found


def _overview(table: pd.DataFrame, axes: Sequence[str]) -> str:
    has_diverged = table["status"] != "ok"
    text = f"There {'is 1 run' if len(table) == 1 else f'are {len(table):,} runs'}"
    text += f", over {', '.join(axes)}." if axes else "."
    if not has_diverged.any():
        return f"{text} None diverged."
    text += f" {has_diverged.sum():,} diverged, and no mean includes them."
    counts = [
        (runs.mean(), runs.sum(), len(runs), summary.describe({name: value}))
        for name in axes
        for value, runs in has_diverged.groupby(table[name], sort=False)
        if value != summary.UNUSED and runs.mean() > 1.5 * has_diverged.mean()
    ]
    worst = [f"{lost:,} of the {total:,} with {name}" for _, lost, total, name in sorted(counts, reverse=True)[:3]]
    return f"{text} They include {', and '.join(worst)}." if worst else text


def _leaders(results: xr.Dataset, table: pd.DataFrame, axes: Sequence[str], metric: str) -> Section:
    """A setting with a diverged seed ranks below all that have none."""
    judge = metric.replace("test_", "validation_")
    judge = judge if judge in table and table[judge][table["status"] == "ok"].notna().all() else metric
    shown, sign = list(dict.fromkeys([judge, metric])), 1 if summary.lower_is_better(results, metric) else -1
    settings = list(summary.by_setting(table, axes))
    settings.sort(key=lambda item: (_has_diverged(item[1]), np.nan_to_num(sign * item[1][judge].mean(), nan=np.inf)))
    rows = []
    for setting, runs in settings[:MAX_LEADERS]:
        rows.append(row := setting | {"diverged": (runs["status"] != "ok").sum()})
        for name in shown:
            row[name], row[f"{name}_interval"] = map(float, summary.mean_interval(summary.replicates(runs, name)))
    text = f"Of {len(settings):,} settings, {summary.describe(settings[0][0])} has the best {judge}."
    if len(settings) > 1:
        gaps = (summary.replicates(settings[0][1], judge) - summary.replicates(settings[1][1], judge)).dropna()
        mean, half_width = summary.mean_interval(gaps)
        verdict = "outside" if abs(mean) > half_width else "within"
        text += "" if np.isnan(half_width) else f" Its lead over the next is {verdict} their paired 95% interval."
    if judge.startswith("test_"):
        text += " A choice made on test data flatters the winner; sweep with --validation_fraction to choose fairly."
    return Section("best", "Which is best", text, summary.readable(pd.DataFrame(rows)))


def _has_diverged(runs: pd.DataFrame) -> bool:
    return bool((runs["status"] != "ok").any())


def effects(good: pd.DataFrame, axes: Sequence[str], metric: str) -> pd.DataFrame:
    """For each setting, the lowest and highest mean of `metric` over its values, among the runs that use it."""
    rows = []
    for name in axes:
        means = good[good[name] != summary.UNUSED].groupby(name, sort=False)[metric].mean()
        if len(means) > 1:
            ends = {"lowest": means.min(), "at": means.idxmin(), "highest": means.max(), "and at": means.idxmax()}
            rows.append({"setting": name, "spread": means.max() - means.min(), **ends})
    return pd.DataFrame(sorted(rows, key=lambda row: -row["spread"]))


def _effects(good: pd.DataFrame, axes: Sequence[str], metric: str) -> Section:
    table = effects(good, axes, metric)
    text = f"Each row compares the mean {metric} between the values of one setting, over all the other settings."
    noise = np.sqrt(good.groupby(list(axes), sort=False)[metric].var().mean())
    if np.isfinite(noise):
        text += f" For scale, runs of one setting differ by {noise:.2g} (a standard deviation)."
    text += " Settings that act only together do not show here, and missing or diverged runs can tilt a mean."
    for name in {"spread", "lowest", "highest"} & set(table):
        table[name] = table[name].map("{:.3g}".format)
    return Section("effects", "Which settings matter", text, summary.readable(table) if len(table) else None)
