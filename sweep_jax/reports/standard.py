"""The standard report of a sweep: what it found, final metrics, learning curves, and the runs that diverged."""

import functools
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from sweep_jax.reports import findings, metrics, ranking, summary
from sweep_jax.reports.page import Section, write_results_page
from sweep_jax.reports.plots import keep_in_range, new_figure, plain, plot_band
from sweep_jax.store.status import CUT_SHORT, TARGETED

MAX_NAMED_CURVES = 10
TO_TARGET_TITLE = "Spent until test_accuracy met its target"
TO_TARGET_METHOD = "Taken at the first evaluation that meets it. A mean is given only where every run reached it."
SO_FAR_TITLE = "Pruned and unfinished runs, at the last round that all of a setting reached"


def write_report(results: xr.Dataset, folder: Path) -> None:
    write_results_page(folder, results, standard_sections(results))


def standard_sections(results: xr.Dataset, against: str = "round", also: str | None = None) -> list[Section]:
    """`against` is the x-axis of the curves: "round", or a metric such as "slots". `also` is one more curve to draw."""
    table, axes = summary.distinct_runs(results)
    diverged = table[~metrics.is_sound(table)]
    names = metrics.measured_curves(results)
    method = "Each figure is a mean over the seeds that did not diverge, with its 95% interval (Student's t)."
    method += f" {summary.NO_MEAN}" * bool(len(diverged))
    method += f" {summary.NO_FINAL_MEAN}" * bool(summary.is_cut_short(table).any())
    finals = summary.readable(summary.with_texts(results, summary.summarise(results)))
    spent, score = metrics.to_target(results), also or names[0]
    sections = findings.sections(results, spent[0] if spent and score == TARGETED else score)
    if spent:
        sections.append(
            Section("to_target", TO_TARGET_TITLE, TO_TARGET_METHOD, summary.readable(summary.spent_to_target(results)))
        )
    sections.append(Section("final", "Final metrics", method, finals))
    if len(latest := summary.so_far(results, score)):
        sections.append(Section("so_far", SO_FAR_TITLE, table=summary.readable(latest)))

    if (folds := summary.over_folds(results)) is not None:
        text = "Folds share training samples, so their 95% interval is too narrow. The ranking's test allows for that."
        sections.append(Section("folds", "Means over the folds", text, summary.readable(folds)))

    learning = [name for name in names if _is_drawn(name) or name == also] or names
    for metric in learning if len(diverged) < len(table) else ():
        figure = curves_figure(results, metric, against, ranked_by=names[0])
        points = functools.partial(curve_points, results, metric, against)
        sections.append(Section(metric, metric, figure=figure, points=points))
    if len(diverged):
        listed = summary.readable(diverged[[*axes, "seed", "run_id"]])
        sections.append(Section("diverged", "Diverged runs", "They are left out of every mean.", listed))

    varied = summary.varied_settings(results)[1]
    if followers := [name for name in varied if name not in axes]:
        listed = summary.readable(table[[*summary.leaders(table, axes, followers), *followers]].drop_duplicates())
        sections.append(Section("followers", "Settings that follow from others", table=listed))

    fixed = [name for name in results.attrs["settings"].split() if name not in varied and name != "seed"]
    ignored = {
        row: set(results["ignored"].values[row].split()) for row in np.flatnonzero(~summary.is_outgrown(results))
    }
    users = {name: next((row for row, names in ignored.items() if name not in names), None) for name in fixed}
    values = {name: results[name].values.item(row) for name, row in users.items() if row is not None}
    shared = {name: value for name, value in values.items() if str(value) not in ("", "nan")}
    return [*sections, Section("settings", "Shared settings", summary.describe(shared))]


def _is_drawn(metric: str) -> bool:
    """The other scores follow these closely, and each figure takes a good part of a second."""
    return (metrics.is_score(metric) or "loss" in metric) and not metric.startswith(("worst_device_", "test_macro_"))


def _drawable(
    results: xr.Dataset, metric: str, against: str
) -> list[tuple[summary.Combination, pd.DataFrame, pd.DataFrame]]:
    """Each setting, with all its runs and those that its mean curve covers."""
    table, axes = summary.distinct_runs(results)
    has_both = metrics.has_value(results, metric) & metrics.has_value(results, against)
    return [
        (setting, runs, runs[summary.covered(runs, has_both[runs.index])])
        for setting, runs in summary.by_setting(table, axes)
    ]


def curve_points(results: xr.Dataset, metric: str, against: str) -> pd.DataFrame:
    """A row for each setting and evaluation: the mean, the half-width of its 95% interval, and the runs it covers."""
    values = results[metric].values
    x, curves = np.broadcast_to(results[against].values, values.shape), []
    for setting, runs, kept in _drawable(results, metric, against):
        mean, interval = summary.mean_interval(values[kept.index])
        points = {against: summary.mean_interval(x[kept.index])[0], "mean": mean, "interval": interval}
        curves.append(pd.DataFrame(setting | points | {"runs": len(kept), "left_out": len(runs) - len(kept)}))
    return pd.concat(curves).dropna(subset=["mean"])


def curves_figure(results: xr.Dataset, metric: str, against: str, ranked_by: str) -> Figure:
    """A curve with a band for each setting. Past ten, those are named that lead in `ranked_by` on validation data."""
    everything = _drawable(results, metric, against)
    settings, titles = [each for each in everything if len(each[2])], []
    values = results[metric].values
    x = np.broadcast_to(results[against].values, values.shape)
    if len(settings) > MAX_NAMED_CURVES:
        named, title = ranking.foremost(results, [runs for _, runs, _ in settings], ranked_by, MAX_NAMED_CURVES)
        settings = [settings[at] for at in dict.fromkeys([*named, *range(len(settings))])]
        titles.append(f"{title}; the rest in grey")
    if undrawn := len(everything) - len(settings):
        titles.append(f"{undrawn:,} not drawn: mostly diverged, or not measured")

    figure, panel = new_figure(size=(10.0, 4.4))
    means = [np.column_stack([x[kept.index].mean(0), values[kept.index].mean(0)]) for *_, kept in settings]
    others = [points[np.isfinite(points).all(axis=1)] for points in means[MAX_NAMED_CURVES:]]
    panel.add_collection(LineCollection(others, color="0.8", linewidth=0.6, zorder=1))
    for index, (setting, runs, kept) in enumerate(settings[:MAX_NAMED_CURVES]):
        count = f"n={len(runs)}" if len(kept) == len(runs) else f"{len(kept)} of {len(runs)} runs"
        count += "".join(f", {status}" for status in CUT_SHORT if (kept["status"] == status).any())
        label = textwrap.fill(f"{summary.describe(setting)} ({count})", 48)
        # Dashes keep a curve visible when another lies on top of it.
        plot_band(panel, means[index][:, 0], values[kept.index], label, linestyle=("-", "--", "-.")[index % 3])

    heights = np.ravel([points[:, 1] for points in means])
    heights = heights[np.isfinite(heights)]
    if len(heights) and np.ptp(heights) > 0:  # the wide bands of two or three seeds must not squash the curves
        if "loss" in metric and 0 < 20 * heights.min() < heights.max():
            panel.set(yscale="log", ylim=(heights.min() / 1.5, heights.max() * 1.5))
        else:
            panel.set_ylim(heights.min() - 0.08 * np.ptp(heights), heights.max() + 0.08 * np.ptp(heights))
    panel.set(xlabel=plain(against), ylabel=plain(metric))
    keep_in_range(panel, metric, heights)
    title = plain("\n".join(titles))
    figure.legend(
        handles=panel.lines, loc="outside right upper", fontsize=8, frameon=False, title=title, title_fontsize=8
    )
    return figure
