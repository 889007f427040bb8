"""The report of a federated sweep: the standard one, what its scores rest on, and the test score against airtime."""

from pathlib import Path

import pandas as pd
import xarray as xr

from fl_jax import readings
from fl_jax.caveats import unheard
from sweep_jax.reports import metrics, summary
from sweep_jax.reports.page import Section, write_results_page
from sweep_jax.reports.standard import curves_figure, standard_sections


def write_report(results: xr.Dataset, folder: Path) -> None:
    sections, score = standard_sections(results), metrics.curve_names(results)[0]
    names = [section.name for section in sections]
    if score in names:
        place = 1 + names.index(score)
        sections[place:place] = _against_airtime(results, score)
    place = 1 + names.index("final")
    sections[place:place] = [*hardly_heard(results), origins(results)]
    write_results_page(folder, results, sections)


def runs_of(results: xr.Dataset) -> pd.DataFrame:
    """Each computed run once, with its settings, its final metrics and the settings that it ignores."""
    return summary.final_table(results).assign(ignored=results["ignored"].values).drop_duplicates("run_id")


def origins(results: xr.Dataset) -> Section:
    runs = runs_of(results)
    text = " ".join([*readings.power_notes(runs), "--preset=paper is the method as the paper prints it."])
    table = readings.origins(runs)
    return Section("origins", "What is the paper's, and what is ours", text, table if len(table) else None)


def hardly_heard(results: xr.Dataset) -> list[Section]:
    """The settings whose score does not measure the downlink, if there are any."""
    (table, axes), names, rows = summary.distinct_runs(results), metrics.curve_names(results), []
    for setting, runs in summary.by_setting(table, axes):
        means = summary.means_of(runs, names)
        if cause := unheard(means):
            rows.append([summary.describe(setting), f"{means[names[0]]:.4g}", cause])
    shown = pd.DataFrame(rows, columns=["setting", names[0], "what happened"])
    return [Section("unheard", "Scores of devices that largely trained on their own", table=shown)] if rows else []


def _against_airtime(results: xr.Dataset, score: str) -> list[Section]:
    """Only runs that model their uplink have a total over both links."""
    is_ok = metrics.is_sound(results)
    has_total = is_ok & (metrics.has_value(results, "total_slots") if "total_slots" in results else False)
    sections = []
    if (is_ok & ~has_total).any():
        figure = curves_figure(results, score, "slots", ranked_by=score)
        sections.append(Section(f"{score}_by_slots", f"{score} against downlink slots", figure=figure))
    if has_total.any():
        figure = curves_figure(results.isel(run=has_total), score, "total_slots", ranked_by=score)
        name = f"{score}_by_total_slots" if sections else f"{score}_by_slots"
        sections.append(Section(name, f"{score} against the slots of both links", figure=figure))
    return sections
