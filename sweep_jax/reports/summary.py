"""Statistics over seeds.

Diverged runs are counted and never enter a mean, and where they are most there is none. A setting with a run that was
cut short has no final mean, since the runs that were left to finish are no fair sample.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from sweep_jax.reports.metrics import curve_names, is_score, is_sound, measured_curves, to_target
from sweep_jax.store.algorithms import ALGORITHM
from sweep_jax.store.status import CUT_SHORT, OK, PRUNED, TO_TARGET, UNFINISHED

StoredValue = str | float  # of a setting, as results hold it: a name, a number or a switch
Combination = dict[str, StoredValue]  # a value for each of some settings
Group = tuple[Combination, pd.DataFrame]  # with the runs that have it

UNUSED = "-"  # stands for the value of a setting that a run ignores
NO_MEAN = "No mean is given where most runs diverged."
NO_FINAL_MEAN = "No final mean is given where a run was stopped, was pruned or is unfinished."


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


def covered(runs: pd.DataFrame, has_value: ArrayLike) -> np.ndarray:
    """(run,): which runs of one setting a mean covers. They have a value, and the diverged do not outnumber them."""
    kept = is_sound(runs) & np.asarray(has_value)
    return kept & (kept.sum() >= (~is_sound(runs)).sum())


def is_cut_short(runs: pd.DataFrame) -> np.ndarray:
    return np.isin(runs["status"].to_numpy(), CUT_SHORT)


def finally_covered(runs: pd.DataFrame, metric: str) -> np.ndarray:
    """`covered` for a column of the final table. A mean of what was spent to a target needs every run to reach it."""
    has_value = runs[metric].notna().to_numpy()
    is_needed = is_cut_short(runs) | metric.endswith(TO_TARGET)
    return covered(runs, has_value) & has_value[is_needed].all()


def replicate_of(runs: pd.DataFrame) -> pd.Series:
    """What an interval is taken over: the fold if these runs have several, and otherwise the seed."""
    return runs["fold" if "fold" in runs and runs["fold"].nunique() > 1 else "seed"]


def replicates(runs: pd.DataFrame, metric: str) -> pd.Series:
    """One setting's final `metric` for each seed or fold, from the runs that are `covered`."""
    kept = finally_covered(runs, metric)
    return runs[metric][kept].groupby(replicate_of(runs)[kept]).mean()


def final_table(results: xr.Dataset) -> pd.DataFrame:
    """A row for each run: its settings, status, each metric at its last round, and its id."""
    last = np.searchsorted(results["round"].values, results["rounds"].values)
    columns = {name: results[name].values for name in [*results.attrs["settings"].split(), "status"]}
    columns |= {name: results[name].values[np.arange(len(last)), last] for name in curve_names(results)}
    columns |= {str(name): values.values for name, values in results.data_vars.items() if values.dims == ("run",)}
    return pd.DataFrame(columns | {name: results[name].values for name in ("run_id", "note", "warnings")})


def distinct_runs(results: xr.Dataset) -> tuple[pd.DataFrame, list[str]]:
    """The final table with each computed run once, indexed by position in `results`, and the swept settings.

    The swept settings are those other than the seed that take more than one value, and do not merely follow from the
    others, as a preset's values or a method's own learning rate do. Where a run ignores one, its value is `UNUSED`.
    """
    table, axes = varied_settings(results)
    completed = results.attrs.get("completed", "").split()
    causes = [name for name in ("preset", *[ALGORITHM] * ("algorithms" in results.attrs)) if name in axes]
    for name in [name for name in reversed(axes) if name not in kept_apart(results)]:
        others = [other for other in axes if other != name]
        may_follow = name in completed or any(_differs_by(table, cause, name) for cause in causes if cause != name)
        if may_follow and others and len(table.drop_duplicates(others)) == len(table.drop_duplicates(axes)):
            axes = others
    return table, axes


def kept_apart(results: xr.Dataset) -> list[str]:
    """Among several algorithms, the settings that tell them and their data apart. They never follow from others."""
    return [ALGORITHM, *results.attrs["data_settings"].split()] if "algorithms" in results.attrs else []


def _differs_by(table: pd.DataFrame, cause: str, name: str) -> bool:
    used = table[table[name] != UNUSED]
    return len({frozenset(values) for _, values in used.groupby(cause, sort=False)[name]}) > 1


def leaders(table: pd.DataFrame, axes: Sequence[str], followers: Sequence[str]) -> list[str]:
    """The fewest of the `axes`, dropping the last first, that settle the values of the `followers`."""
    kept = list(axes)
    for name in reversed(axes):
        others = [other for other in kept if other != name]
        if others and len(table.drop_duplicates(others)) == len(table.drop_duplicates([*others, *followers])):
            kept = others
    return kept


def is_outgrown(results: xr.Dataset) -> np.ndarray:
    """(run,): whether the same run is there with more rounds, and takes its place."""
    longer = results["longer_run"].values if "longer_run" in results.coords else [""] * results.sizes["run"]
    return pd.Series(longer, dtype=object).isin(results["run_id"].values).to_numpy()


def varied_settings(results: xr.Dataset) -> tuple[pd.DataFrame, list[str]]:
    """As `distinct_runs`, with the settings that follow from others."""
    table = final_table(results)[~is_outgrown(results)]
    ignored = [set(names.split()) for names in results["ignored"].values[table.index]]
    axes = []
    for name in results.attrs["settings"].split():
        used = np.array([name not in names for names in ignored])
        if name != "seed" and table[name][used].nunique(dropna=False) > 1:
            axes.append(name)
            table[name] = table[name].astype(object).where(table[name].notna(), "none").where(used, UNUSED)
    return table.drop_duplicates("run_id"), axes


def used_values(column: pd.Series) -> list[StoredValue]:
    """A setting's values in the grid's order."""
    return [value for value in dict.fromkeys(column.tolist()) if value != UNUSED]


def by_setting(table: pd.DataFrame, axes: Sequence[str]) -> Iterator[Group]:
    """Each combination of the axes' values, in the grid's order, with its runs."""
    if not axes:
        yield {}, table
        return
    for values, runs in table.groupby(list(axes), sort=False):
        yield dict(zip(axes, values, strict=True)), runs


def describe(setting: Combination) -> str:
    """A label such as "scheme=product, snr_db=10"."""
    parts = [f"{name}={format_value(value)}" for name, value in setting.items() if value != UNUSED]
    return ", ".join(parts) or "all runs"


def format_value(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def format_interval(mean: float, half_width: float) -> str:
    if np.isnan(mean):
        return UNUSED
    centre = f"{mean:,.0f}" if 1e4 <= abs(mean) < 1e12 else f"{mean:.4g}"
    if np.isnan(half_width) or half_width <= 1e-9 * abs(mean):
        return centre
    return f"{centre} ± {half_width:,.0f}" if 100 <= half_width < 1e12 else f"{centre} ± {half_width:.2g}"


def means_of(runs: pd.DataFrame, metrics: Sequence[str]) -> dict[str, float]:
    """One setting's `runs` that did not diverge, those that `diverged`, and each metric's mean over seeds or folds.

    NAME is the mean, and NAME_interval the half-width of its 95% interval. NAME_runs counts the runs that have the
    metric, where only some of `runs` do. Those of `runs` that were cut short are also counted under their status.
    """
    statuses = runs["status"].tolist()
    row: dict[str, float] = {"runs": int(is_sound(runs).sum()), "diverged": int((~is_sound(runs)).sum())}
    row |= {status: statuses.count(status) for status in CUT_SHORT}
    has_folds = replicate_of(runs).name == "fold"
    for name in metrics:
        values, kept = runs[name].to_numpy(float), finally_covered(runs, name)
        samples = replicates(runs, name) if has_folds else values[kept]  # grouping is slow, and only folds need it
        row[name], row[f"{name}_interval"] = map(float, mean_interval(samples))
        if 0 < kept.sum() < row["runs"]:
            row[f"{name}_runs"] = int(kept.sum())
    return row


def as_table(rows: Sequence[Mapping[str, StoredValue]]) -> pd.DataFrame:
    """Rows of `means_of`, without the count of a status that no run has."""
    table = pd.DataFrame(rows)
    return table.drop(columns=[status for status in CUT_SHORT if status in table and not table[status].any()])


def summarise(results: xr.Dataset, metrics: Sequence[str] | None = None) -> pd.DataFrame:
    """A row for each setting with its `means_of` these metrics, by default of all that were measured."""
    (table, axes), names = distinct_runs(results), metrics or measured_curves(results)
    return as_table([setting | means_of(runs, names) for setting, runs in by_setting(table, axes)])


def spent_to_target(results: xr.Dataset) -> pd.DataFrame:
    """A row for each setting with a `target_accuracy`: its runs that `reached` it, that `never` did, and the means."""
    (table, axes), names, rows = distinct_runs(results), to_target(results), []
    for setting, runs in by_setting(table[~table["target_accuracy"].isin(["none", np.nan])], axes):
        means, reached = means_of(runs, names), int(runs[names[0]].notna().sum())
        counts = {"reached": reached, "never": len(runs) - reached - means[UNFINISHED], UNFINISHED: means[UNFINISHED]}
        rows.append(setting | counts | {name: value for name, value in means.items() if TO_TARGET in name})
    shortened = "" if {name.removesuffix(TO_TARGET) for name in names}.isdisjoint(axes) else TO_TARGET
    return as_table(rows).rename(columns=lambda name: name if name in axes else name.replace(TO_TARGET, shortened))


def so_far(results: xr.Dataset, metric: str) -> pd.DataFrame:
    """A row for each setting with a pruned or unfinished run: `metric` at the last round that all its runs reached."""
    (table, axes), curves, rows = distinct_runs(results), results[metric].values, []
    for setting, runs in by_setting(table, axes):
        shared = np.flatnonzero(np.isfinite(curves[runs.index[is_sound(runs)]]).all(axis=0))
        if runs["status"].isin([PRUNED, UNFINISHED]).any() and len(shared):
            then = runs.assign(
                status=runs["status"].mask(is_cut_short(runs), OK), **{metric: curves[runs.index, shared[-1]]}
            )
            means = means_of(then, [metric]) | means_of(runs, [])
            rows.append(setting | {"round": int(results["round"].values[shared[-1]])} | means)
    return as_table(rows)


def with_texts(results: xr.Dataset, means: pd.DataFrame) -> pd.DataFrame:
    """A table from `summarise`, with each column of text on which a setting's runs agree, such as who was held out."""
    table, axes = distinct_runs(results)
    for name in [str(name) for name, each in results.data_vars.items() if each.dtype.kind in "OU"]:
        texts = (
            table[name]
            .mask(table[name] == "")
            .groupby([table[axis] for axis in axes] or np.zeros(len(table)), sort=False)
        )
        if texts.nunique().max() == 1:
            means = means.assign(**{name: texts.first().fillna(UNUSED).to_numpy()})
    return means


def over_folds(results: xr.Dataset) -> pd.DataFrame | None:
    """A row for each setting: its scores' means over the folds, each fold a mean over seeds. None without folds."""
    scores, (table, axes) = list(filter(is_score, measured_curves(results))), distinct_runs(results)
    if "fold" not in axes or not scores:
        return None
    rows = []
    for setting, runs in by_setting(table, [name for name in axes if name != "fold"]):
        folds = runs["fold"][is_sound(runs)].nunique()
        rows.append(setting | {"folds averaged": folds} | means_of(runs, scores))
    return as_table(rows)


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """A table as text. NAME, NAME_interval and any NAME_runs are joined, as in "0.9 ± 0.1 (2 of 3 runs)"."""
    means = [name for name in table.columns if f"{name}_interval" in table]
    joined = {f"{name}_{part}" for name in means for part in ("interval", "runs")}
    text = {}
    for name in [name for name in table.columns if name not in joined]:
        if name not in means:
            text[name] = [format_value(value) for value in table[name]]
            continue
        text[name] = list(map(format_interval, table[name], table[f"{name}_interval"]))
        for at in np.flatnonzero(table[f"{name}_runs"].notna()) if f"{name}_runs" in table else ():
            text[name][at] += f" ({table[f'{name}_runs'].iloc[at]:.0f} of {table['runs'].iloc[at]} runs)"
    return pd.DataFrame(text)
