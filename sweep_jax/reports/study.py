"""The long report of a study: the standard sections, heat maps, times to a target and paired differences."""

import numpy as np
import xarray as xr

from sweep_jax.reports import comparisons, figures, metrics, standard, summary
from sweep_jax.reports.page import Section
from sweep_jax.store.status import TARGETED


def sections(
    results: xr.Dataset,
    metric: str,
    against: str,
    target: float | None,
    heat_map: list[str] | None,
    compare: tuple[str, summary.StoredValue] | None,
) -> list[Section]:
    """`heat_map` has the settings along x and y, and `compare` a setting with its baseline value.

    By default it maps the two longest axes, compares along the first axis of names, and aims near the best accuracy.
    """
    runs, axes = summary.distinct_runs(results)
    values = {name: summary.used_values(runs[name]) for name in axes}
    heat_map = heat_map or sorted(axes, key=lambda name: -len(values[name]))[:2]
    compare = compare or next(
        ((name, each[0]) for name, each in values.items() if isinstance(each[0], str | bool)), None
    )
    means = summary.summarise(results, [metric])
    is_accuracy = "accuracy" in metric and metrics.direction(results, metric) == "higher"
    if target is None and is_accuracy and not metrics.to_target(results) and np.isfinite(best := means[metric].max()):
        target = round(0.9 * best, 2)

    *found, shared_settings = standard.standard_sections(results, against, also=metric)
    if len(heat_map) == 2:
        mapped = next(iter(metrics.to_target(results)), metric) if metric == TARGETED else metric
        figure, means = figures.heat_maps(results, mapped, *heat_map), summary.summarise(results, [mapped])
        text = "Means over seeds. A cell is grey if it has no runs or most diverged, and says if it leaves some out."
        text = text if figure else "No setting that uses both has a mean."
        found.append(Section("heat_map", f"{mapped} by {' and '.join(heat_map)}", text, None, figure, means.copy))
    if target is not None:
        table = comparisons.time_to_target(results, metric, target, against)
        heading = f"{against} at which {metric} reaches {target:g}"
        text = "Taken at the first evaluation that meets the target, and given only where every seed met it."
        figure = figures.intervals(table, axes, against, heading, zero_line=False)
        found.append(Section("target", heading, text, summary.readable(table), figure, table.copy))
    if compare and not summary.is_cut_short(runs).all():
        equal = against if against != metric and metrics.is_spent(results, against) else "round"
        table = comparisons.paired_differences(results, metric, *compare, equal)
        heading = f"{metric} minus that of {summary.describe(dict([compare]))}"
        if against != "round":
            heading += ", at the last round" if equal == "round" else f", at equal {against}"
        text = "Runs are paired by seed. Each 95% interval stands alone, with no correction for the number of rows."
        if equal != "round":
            text += f" A pair is compared at the most {against} that both runs spent, by linear interpolation."
        figure = figures.intervals(table, axes, "difference", heading, zero_line=True)
        found.append(Section("differences", heading, text, summary.readable(table), figure, table.copy))
    return [*found, shared_settings]
