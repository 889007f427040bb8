"""The report of a federated sweep: the standard one, and the test score against airtime."""

from pathlib import Path

import xarray as xr

from sweep_jax.reports.page import Section, write_results_page
from sweep_jax.reports.standard import curves_figure, standard_sections
from sweep_jax.reports.summary import curve_names


def write_report(results: xr.Dataset, folder: Path) -> None:
    sections, score = standard_sections(results), curve_names(results)[0]
    if (results["status"] == "ok").any():
        has_uplink = "uplink_slots" in results and (results["uplink_slots"] > 0).any()
        against, words = ("total_slots", "the slots of both links") if has_uplink else ("slots", "downlink slots")
        figure = curves_figure(results, score, against, ranked_by=score)
        place = 1 + [section.name for section in sections].index(score)
        sections.insert(place, Section(f"{score}_by_slots", f"{score} against {words}", figure=figure))
    write_results_page(folder, results, sections)
