"""Statistics over seeds. Diverged runs are counted, and never enter a mean."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from sweep_jax.types import Value

UNUSED = "-"  # stands for the value of a setting that a run ignores
_BUILT_IN_DIRECTIONS = {
    "higher": re.compile(r"(test|validation|worst_device)_accuracy|test_macro_f1"),
    "lower": re.compile(
        r"train_loss|(test|validation|worst_device)_mse|(uplink_|total_)?slots|uplink_bits|(round_)?cost|erased_share"
        r"|aggregation_error|uplink_outage|empty_rate|(wall_)?seconds|joules"
    ),
}


def mean_interval(values: ArrayLike, axis: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The mean over `axis`, and the half-width t(0.975, n - 1) s / sqrt(n) of its 95% interval (NaN for n < 2).

    NaN in the values gives NaN, so that a missing run cannot pass unseen.
    """
    array = np.asarray(values, float)
    count = array.shape[axis]
    blank = np.full_like(array.sum(axis), np.nan)
    if count < 2:
        return (array.mean(axis) if count else blank), blank
    return array.mean(axis), stdtrit(count - 1, 0.975) * array.std(axis, ddof=1) / np.sqrt(count)


def direction(results: xr.Dataset, metric: str) -> str | None:
    """Whether "higher" or "lower" is better, if that was declared or the metric is one of ours."""
    ours = (way for way, names in _BUILT_IN_DIRECTIONS.items() if names.fullmatch(metric))
    return json.loads(results.attrs["better"]).get(metric) or next(ours, None)


def lower_is_better(results: xr.Dataset, metric: str) -> bool:
    """Without a `direction` it is a guess, which the caller must make known."""
    return (direction(results, metric) or ("higher" if "accuracy" in metric else "lower")) == "lower"


def is_score(metric: str) -> bool:
    return "accuracy" in metric or metric.endswith(("_mse", "_f1"))


def curve_names(results: xr.Dataset) -> list[str]:
    """The metrics that have curves, with scores first."""
    names = [str(name) for name, variable in results.data_vars.items() if "round" in variable.dims]
    return sorted(
        names, key=lambda name: (name not in ("test_accuracy", "test_mse"), not is_score(name), "loss" not in name)
    )


def number_names(results: xr.Dataset) -> list[str]:
    """The metrics that have a final number."""
    singles = [
        str(name) for name, each in results.data_vars.items() if each.dims == ("run",) and each.dtype.kind in "if"
    ]
    return [*curve_names(results), *singles]


def replicate_of(runs: pd.DataFrame) -> pd.Series:
    """What an interval is taken over: the fold if these runs have several, and otherwise the seed."""
    return runs["fold" if "fold" in runs and runs["fold"].nunique() > 1 else "seed"]


def replicates(runs: pd.DataFrame, metric: str) -> pd.Series:
    """One setting's final `metric` for each seed or fold, without the runs that diverged."""
    is_good = (runs["status"] == "ok").to_numpy()
    return runs[metric][is_good].groupby(replicate_of(runs)[is_good].to_numpy()).mean()


def final_table(results: xr.Dataset) -> pd.DataFrame:
    """A row for each run: its settings, status, each metric at its last round, and its id."""
    last = np.searchsorted(results["round"].values, results["rounds"].values)
    columns = {name: results[name].values for name in [*results.attrs["settings"].split(), "status"]}
    columns |= {name: results[name].values[np.arange(len(last)), last] for name in curve_names(results)}
    columns |= {str(name): values.values for name, values in results.data_vars.items() if values.dims == ("run",)}
    return pd.DataFrame(columns | {name: results[name].values for name in ("run_id", "note", "warnings")})


def distinct_runs(results: xr.Dataset) -> tuple[pd.DataFrame, list[str]]:
    """The final table with each computed run once, indexed by position in `results`, and the swept settings.

    The swept settings are those other than the seed that take more than one value. Where a run ignores one, its value
    is `UNUSED`.
    """
    table = final_table(results)
    ignored = [set(names.split()) for names in results["ignored"].values]
    axes = []
    for name in results.attrs["settings"].split():
        used = np.array([name not in names for names in ignored])
        if name != "seed" and table[name][used].nunique(dropna=False) > 1:
            axes.append(name)
            table[name] = table[name].astype(object).where(table[name].notna(), "none").where(used, UNUSED)
    return table.drop_duplicates("run_id"), axes


def by_setting(table: pd.DataFrame, axes: Sequence[str]) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Each combination of the axes' values, in the grid's order, with its runs."""
    if not axes:
        yield {}, table
        return
    for values, runs in table.groupby(list(axes), sort=False):
        yield dict(zip(axes, values, strict=True)), runs


def describe(setting: dict[str, Value]) -> str:
    """A label such as "scheme=product, snr_db=10"."""
    parts = [f"{name}={format_value(value)}" for name, value in setting.items() if value != UNUSED]
    return ", ".join(parts) or "all runs"


def format_value(value: Value) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def format_interval(mean: float, half_width: float) -> str:
    if np.isnan(mean):
        return UNUSED
    centre = f"{mean:,.0f}" if 1e4 <= abs(mean) < 1e12 else f"{mean:.4g}"
    if np.isnan(half_width) or half_width <= 1e-9 * abs(mean):
        return centre
    return f"{centre} ± {half_width:,.0f}" if 100 <= half_width < 1e12 else f"{centre} ± {half_width:.2g}"


def summarise(results: xr.Dataset, metrics: Sequence[str] | None = None) -> pd.DataFrame:
    """A row for each setting: the `runs` that its means cover, the `diverged`, and each final metric.

    A metric has two columns: NAME is the mean over seeds, and NAME_interval the half-width of its 95% interval.
    """
    table, axes = distinct_runs(results)
    rows = []
    for setting, runs in by_setting(table, axes):
        good = runs[runs["status"] == "ok"]
        row = setting | {"runs": len(good), "diverged": len(runs) - len(good)}
        for name in metrics or curve_names(results):
            row[name], row[f"{name}_interval"] = map(float, mean_interval(good[name].to_numpy()))
        rows.append(row)
    return pd.DataFrame(rows)


def over_folds(results: xr.Dataset) -> pd.DataFrame | None:
    """A row for each setting: its scores' means over the folds, each fold a mean over seeds. None without folds."""
    scores, axes = list(filter(is_score, curve_names(results))), distinct_runs(results)[1]
    if "fold" not in axes or not scores:
        return None
    rows = []
    for setting, folds in by_setting(summarise(results, scores), [name for name in axes if name != "fold"]):
        rows.append(row := setting | {"folds averaged": len(folds)})
        for name in scores:
            row[name], row[f"{name}_interval"] = map(float, mean_interval(folds[name].to_numpy()))
    return pd.DataFrame(rows)


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """A table as text, with each NAME and NAME_interval joined as "mean ± half-width"."""
    text = {}
    for name in table.columns:
        if f"{name}_interval" in table:
            text[name] = list(map(format_interval, table[name], table[f"{name}_interval"]))
        elif not (name.endswith("_interval") and name.removesuffix("_interval") in table):
            text[name] = [format_value(value) for value in table[name]]
    return pd.DataFrame(text)
