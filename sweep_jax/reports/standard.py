"""The standard report of a sweep: what it found, final metrics, learning curves, and the runs that diverged."""

import functools
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from sweep_jax.reports import findings, summary
from sweep_jax.reports.page import Section, write_results_page
from sweep_jax.reports.plots import new_figure, plain, plot_band

MAX_NAMED_CURVES = 10


def write_report(results: xr.Dataset, folder: Path) -> None:
    write_results_page(folder, results, standard_sections(results))


def standard_sections(results: xr.Dataset, against: str = "round", also: str | None = None) -> list[Section]:
    """`against` is the x-axis of the curves: "round", or a metric such as "slots". `also` is one more curve to draw."""
    table, axes = summary.distinct_runs(results)
    diverged = table[table["status"] != "ok"]
    method = "Each figure is a mean over the seeds that did not diverge, with its 95% interval (Student's t)."
    sections = findings.sections(results, also or summary.curve_names(results)[0])
    sections.append(Section("final", "Final metrics", method, summary.readable(summary.summarise(results))))

    if (folds := summary.over_folds(results)) is not None:
        text = "Folds share training samples, so their 95% interval is too narrow."
        sections.append(Section("folds", "Means over the folds", text, summary.readable(folds)))

    names = summary.curve_names(results)
    learning = [name for name in names if _is_drawn(name) or name == also] or names
    ranked_by = next((name for name in ("validation_accuracy", "validation_mse") if name in names), names[0])
    for metric in learning if len(diverged) < len(table) else ():
        figure = curves_figure(results, metric, against, ranked_by)
        points = functools.partial(curve_points, results, metric, against)
        sections.append(Section(metric, metric, figure=figure, points=points))
    if len(diverged):
        listed = summary.readable(diverged[[*axes, "seed", "run_id"]])
        sections.append(Section("diverged", "Diverged runs", "They are left out of every mean.", listed))

    fixed = [name for name in results.attrs["settings"].split() if name not in axes and name != "seed"]
    ignored = [set(names.split()) for names in results["ignored"].values]
    shared = {}
    for name in fixed:
        users = [row for row, names in enumerate(ignored) if name not in names]
        if users and str(value := results[name].values[users[0]]) not in ("", "nan"):
            shared[name] = value.item() if isinstance(value, np.generic) else value
    return [*sections, Section("settings", "Shared settings", summary.describe(shared))]


def _is_drawn(metric: str) -> bool:
    """The other scores follow these closely, and each figure takes a good part of a second."""
    return (summary.is_score(metric) or "loss" in metric) and not metric.startswith(("worst_device_", "test_macro_"))


def curve_points(results: xr.Dataset, metric: str, against: str) -> pd.DataFrame:
    """A row for each setting and evaluation, with the mean over seeds and the half-width of its 95% interval."""
    table, axes = summary.distinct_runs(results)
    values = results[metric].values
    x, curves = np.broadcast_to(results[against].values, values.shape), []
    for setting, runs in summary.by_setting(table[table["status"] == "ok"], axes):
        mean, interval = summary.mean_interval(values[runs.index])
        curves.append(pd.DataFrame(setting | {against: x[runs.index].mean(0), "mean": mean, "interval": interval}))
    return pd.concat(curves).dropna(subset=["mean"])


def curves_figure(results: xr.Dataset, metric: str, against: str, ranked_by: str) -> Figure:
    """A curve with a band for each setting. Past ten settings, only the best by `ranked_by` are named."""
    table, axes = summary.distinct_runs(results)
    settings = list(summary.by_setting(table[table["status"] == "ok"], axes))
    values = results[metric].values
    x = np.broadcast_to(results[against].values, values.shape)
    crowded = len(settings) > MAX_NAMED_CURVES
    sign = 1 if summary.lower_is_better(results, ranked_by) else -1
    if crowded:
        settings.sort(key=lambda item: np.nan_to_num(sign * item[1][ranked_by].mean(), nan=np.inf))

    figure, panel = new_figure(size=(10.0, 4.4))
    means = [np.column_stack([x[runs.index].mean(0), values[runs.index].mean(0)]) for _, runs in settings]
    others = [points[np.isfinite(points).all(axis=1)] for points in means[MAX_NAMED_CURVES:]]
    panel.add_collection(LineCollection(others, color="0.8", linewidth=0.6, zorder=1))
    for index, (setting, runs) in enumerate(settings[:MAX_NAMED_CURVES]):
        label = textwrap.fill(f"{summary.describe(setting)} (n={len(runs)})", 48)
        # Dashes keep a curve visible when another lies on top of it.
        plot_band(panel, means[index][:, 0], values[runs.index], label, linestyle=("-", "--", "-.")[index % 3])

    heights = np.concatenate([points[:, 1] for points in means])
    heights = heights[np.isfinite(heights)]
    if len(heights) and np.ptp(heights) > 0:  # the wide bands of two or three seeds must not squash the curves
        if "loss" in metric and 0 < 20 * heights.min() < heights.max():
            panel.set(yscale="log", ylim=(heights.min() / 1.5, heights.max() * 1.5))
        else:
            panel.set_ylim(heights.min() - 0.08 * np.ptp(heights), heights.max() + 0.08 * np.ptp(heights))
    panel.set(xlabel=plain(against), ylabel=plain(metric))
    end = "lowest" if sign > 0 else "highest"
    title = f"{end} {MAX_NAMED_CURVES} of {len(settings):,} by {ranked_by}; the rest in grey" if crowded else None
    figure.legend(loc="outside right upper", fontsize=8, frameon=False, title=title, title_fontsize=8)
    return figure
