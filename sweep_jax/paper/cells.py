"""From runs to the means that a figure or a table shows. No swept setting is ever averaged away unasked."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from sweep_jax.errors import InputError, warn
from sweep_jax.paper.labels import Labels, is_number
from sweep_jax.reports import metrics, ranking, selection, summary
from sweep_jax.reports.summary import Combination, Group, StoredValue
from sweep_jax.store.results import all_warnings
from sweep_jax.store.status import STOPPED, TO_TARGET

MAX_CELLS = 10_000


@dataclasses.dataclass(frozen=True, eq=False)
class Comparison:
    """Methods by conditions, as `compare` gives them and as `plot` and `table` take them.

    Attributes:
        data: A row for each point: its settings, the `mean` and the half-width of its 95% `interval` in the results'
            own units, the `runs` that it covers, those that `diverged`, any that are `lacking` the metric or were
            `cut_short`, and the values that `best` chose. Where most runs diverged, the mean is NaN.
        metric: What the means are of.
        x: The setting or curve along the x-axis and the table's columns, if there is one.
        lines: The settings that tell the lines and rows apart.
        panel: The setting with a panel for each value, if there is one.
        better: "higher" or "lower", or None if that is unknown.
        labels: The words and units to show.
        is_curve: Whether `x` is the round or a curve, and not a setting.
        note: The data's label, such as "synthetic".
        warnings: What the runs were warned of.
        leading: The rows of `data` that a t-test does not resolve from the best method under their condition.
        held_equal: The `lines` of which no best value is named, so that only rows which agree in them are compared.

    Examples:
        >>> from fl_jax import FL, FLConfig
        >>> from sweep_jax import grid, paper, sweep
        >>> results = sweep(FL, grid(FLConfig(clients=4, rounds=2), snr_db=[0, 20], seed=range(2)))
        >>> list(paper.compare(results, "snr_db").data)
        ['snr_db', 'mean', 'interval', 'runs', 'diverged']
    """

    data: pd.DataFrame
    metric: str
    x: str | None
    lines: tuple[str, ...]
    panel: str | None
    better: str | None
    labels: Labels
    is_curve: bool
    note: str
    warnings: tuple[str, ...]
    leading: frozenset[int] = frozenset()
    held_equal: tuple[str, ...] = ()

    def left_out(self) -> pd.Series:
        """For each row of `data`, the runs that its mean does not cover."""
        return self.data["diverged"] + self.data.get("lacking", 0)

    def omissions(self) -> list[str]:
        """A sentence for each kind of run that the means leave out."""
        has_mean, diverged = self.data["mean"].notna(), self.data["diverged"]
        is_cut = self.data.get("cut_short", 0 * diverged) > 0
        to_target = self.metric.endswith(TO_TARGET)
        kinds = {
            "Diverged runs are left out.": has_mean & (diverged > 0),
            "Runs without this metric are left out.": (self.left_out() > diverged) & ~is_cut & (not to_target),
            "No mean is given where a run did not reach the target.": (self.left_out() > 0) & to_target,
            "A curve ends where the first of its runs was cut short.": is_cut & self.is_curve,
            "No mean is given where a run was cut short.": is_cut & ~has_mean & (not to_target),
            summary.NO_MEAN: diverged > self.data["runs"],
        }
        return [text for text, rows in kinds.items() if rows.any()]


def compare(
    results: xr.Dataset,
    x: str | None = None,
    metric: str | None = None,
    *,
    panel: str | None = None,
    only: Mapping[str, StoredValue | Sequence[StoredValue] | None] = {},
    best: str | Sequence[str] = (),
    one_best: bool = False,
    labels: Mapping[str, str] = {},
    order: Mapping[str, Sequence[StoredValue | None]] = {},
    scales: Mapping[str, float] = {},
    better: str | None = None,
) -> Comparison:
    """Average a metric over the seeds, for each method and condition.

    Each combination of the swept settings that you do not name is a method. With folds, the interval is over the folds.

    Args:
        results: From `sweep` or `load_results`.
        x: A swept setting, against which the final metric is shown. Or "round" or a curve such as "slots".
        metric: By default the test accuracy, or the first metric that there is.
        panel: A swept setting with a panel, or a block of rows, for each value.
        only: Keeps the runs with these values, as in `{"fill": ["plmf", "zero"]}`.
        best: Settings to choose on validation data, for each method and condition.
        one_best: Chooses one value for each method instead, by its mean over the conditions.
        labels: Your words for a setting, a metric, a value, or one setting's value as in "snr_db:0".
        order: The first values of a setting, as in `{"fill": ["zero", "plmf"]}`. The others follow.
        scales: A factor on the numbers that are shown of a metric or setting. Accuracies have 100 by default.
        better: "higher" or "lower", where the metric does not declare it.

    Examples:
        >>> from fl_jax import FL, FLConfig
        >>> from sweep_jax import grid, paper, sweep
        >>> results = sweep(FL, grid(FLConfig(clients=4, rounds=2), snr_db=[0, 20], seed=range(2)))
        >>> paper.compare(results, "snr_db", order={"snr_db": [20]}).data["snr_db"].tolist()
        [20.0, 0.0]
    """
    listed = {name: each if isinstance(each, list | tuple | range) else [each] for name, each in only.items()}
    results = selection.keep(results, listed.items())
    curves, (table, swept) = metrics.curve_names(results), summary.distinct_runs(results)
    metric = selection.metric_of(results, metric, metrics.number_names(results))
    tuned, is_curve = [best] if isinstance(best, str) else list(best), x not in swept and x in ("round", *curves)
    named = [("x", x), ("panel", panel), *(("best", name) for name in tuned)]
    for flag, name in [(flag, name) for flag, name in named[is_curve:] if name is not None]:
        selection.one_of(f"--{flag}={name}", name, swept)
        swept.remove(name)
    if is_curve:
        selection.one_of(f"--metric={metric}", metric, curves)
        metrics.require_in_every_run(results, f"--x={x}", str(x))
    if bad := [name for name, factor in scales.items() if not 0 < factor < math.inf]:
        raise InputError(f"--scale={bad[0]}: the factor must be a number above 0.")
    if better not in (None, "higher", "lower"):
        raise InputError(f"--better={better}: must be higher or lower.")

    lines = sorted((name for name in swept if name != "fold"), key=lambda name: not ranking.takes_names(table[name]))
    conditions = [name for name in (panel, None if is_curve else x) if name]
    values = {name: _in_order(table[name], order.get(name, ()), name) for name in (*lines, *conditions)}
    if math.prod(len(values[name]) for name in conditions) * table.groupby(lines or (lambda _: 0)).ngroups > MAX_CELLS:
        raise InputError(f"That makes more than {MAX_CELLS:,} points. Narrow it with --only or --best.")
    for name in conditions:  # a method that ignores a condition has the same runs under each of its values
        table = table.assign(**{name: [values[name] if each == summary.UNUSED else each for each in table[name]]})
        table = table.explode(name)
    way = better or metrics.direction(results, metric)
    if tuned and (table["status"] == STOPPED).any():
        raise InputError("--best chooses by the last validation score, which runs that stopped at a target lack.")
    if tuned:
        rank = functools.partial(_rank, *_judge(results, metric, way), conditions)
        groups = summary.by_setting(table, lines if one_best else lines + conditions)
        table = pd.concat([min((each for _, each in summary.by_setting(runs, tuned)), key=rank) for _, runs in groups])

    keys = [*conditions[: bool(panel)], *lines, *conditions[bool(panel) :]]
    places = {name: {value: at for at, value in enumerate(values[name])} for name in keys}
    cells = sorted(summary.by_setting(table, keys), key=lambda cell: [places[k].get(cell[0][k], -1) for k in keys])
    points: list[Combination] = []
    last_rows = []
    for setting, runs in cells:
        has_mean = summary.covered(runs, True).any()
        chosen = {name: runs[name].iloc[0] if has_mean else summary.UNUSED for name in tuned}
        own = _curve(results, runs, str(x), metric) if is_curve else [_final(runs, metric)]
        points += [setting | point | chosen for point in own]
        last_rows.append(len(points) - 1)
    data = pd.DataFrame(points)
    held = ranking.held_equal(results, table, lines, metric)
    verdicts = _verdicts(cells, conditions, lines, held, metric, way) if way and lines else {}
    leading = frozenset(last_rows[at] for at, verdict in verdicts.items() if verdict in ranking.LEADING)
    words = Labels({str(key): text for key, text in labels.items()}, scales, values)
    idle = [*words.unused([metric, str(x), *keys]), *(f"--order={name}" for name in order if name not in keys)]
    warn(*(f"{flag} has no effect: nothing of that name is shown." for flag in idle))
    said = results.attrs["note"], tuple(all_warnings(results))
    data = data.drop(columns=[name for name in ("lacking", "cut_short") if not data[name].any()])
    return Comparison(data, metric, x, tuple(lines), panel, way, words, is_curve, *said, leading, tuple(held))


def _verdicts(
    cells: Sequence[Group], conditions: list[str], lines: list[str], held: list[str], metric: str, better: str
) -> dict[int, str]:
    """By the place of each cell that can be ranked. Rivals share their condition and the `held` settings."""
    found: dict[int, str] = {}
    methods = [name for name in lines if name not in held]
    for _, column in summary.by_setting(pd.DataFrame([setting for setting, _ in cells]), conditions):
        for _, rivals in summary.by_setting(column, [name for name in held if (column[name] != summary.UNUSED).all()]):
            # A method with several rows has a number of its own, which a mark would tune on the test data.
            if methods and not rivals.duplicated(methods).any():
                entries = [ranking.entry(cells[at][1], metric) for at in rivals.index]
                found |= zip(rivals.index, ranking.verdicts(entries, better), strict=True)
    return found


def _in_order(column: pd.Series, first: Sequence[StoredValue | None], name: str) -> list[StoredValue]:
    """Numbers rise, and names keep the order of the sweep."""
    values = summary.used_values(column)
    leading = [selection.value_in(f"--order={name}", text, values) for text in first]
    return list(dict.fromkeys([*leading, *(sorted(values) if all(map(is_number, values)) else values)]))


def _judge(results: xr.Dataset, metric: str, better: str | None) -> tuple[str, str]:
    """The validation score that chooses, and which way it is better: the metric's own, or else the usual one."""
    own = metrics.validation_of(results, metric)
    if own and (way := metrics.direction(results, own) or better):
        return own, way
    judge = metrics.validation_of(results, "accuracy") or metrics.validation_of(results, "mse") or own
    if judge is None:
        raise InputError(
            "--best chooses on validation data, and some runs have none. Sweep with --validation_fraction."
        )
    return judge, metrics.required_direction(results, judge, "--best")


def _rank(judge: str, better: str, conditions: list[str], runs: pd.DataFrame) -> tuple[float, ...]:
    """Lowest for the best mean validation score. A candidate that diverged or lacks a condition loses to others."""
    scores = [summary.replicates(each, judge).mean() for _, each in summary.by_setting(runs, conditions)]
    mean = np.mean(scores) if better == "lower" else -np.mean(scores)
    return -np.isfinite(scores).sum(), (~metrics.is_sound(runs)).mean(), np.nan_to_num(mean, nan=np.inf)


def _counts(runs: pd.DataFrame, has_value: np.ndarray) -> dict[str, int]:
    is_sound, is_cut = metrics.is_sound(runs), summary.is_cut_short(runs)
    kinds = {"runs": is_sound & has_value, "diverged": ~is_sound, "lacking": is_sound & ~has_value, "cut_short": is_cut}
    return {name: int(which.sum()) for name, which in kinds.items()}


def _final(runs: pd.DataFrame, metric: str) -> Combination:
    mean, interval = map(float, summary.mean_interval(summary.replicates(runs, metric)))
    return {"mean": mean, "interval": interval, **_counts(runs, runs[metric].notna().to_numpy())}


def _curve(results: xr.Dataset, runs: pd.DataFrame, x: str, metric: str) -> list[Combination]:
    """At least one point, so that a method without a mean keeps its row."""
    values = results[metric].values
    has_value = ~np.isnan(values[runs.index]).all(axis=1)
    good, points = runs[summary.covered(runs, has_value)], []
    if len(good):
        replicate = summary.replicate_of(good).to_numpy()
        samples = [values[good.index[replicate == each]].mean(axis=0) for each in dict.fromkeys(replicate)]
        along = np.broadcast_to(results[x].values, values.shape)[good.index].mean(axis=0)
        points = [
            each for each in zip(along, *summary.mean_interval(samples), strict=True) if not np.isnan(each[:2]).any()
        ]
    counts = _counts(runs, has_value)
    return [dict(zip((x, "mean", "interval"), point, strict=True)) | counts for point in points or [(np.nan,) * 3]]
