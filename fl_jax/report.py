"""The report of a federated sweep: the standard one, and accuracy against airtime."""

from pathlib import Path

import xarray as xr

from sweep_jax.reports.page import Section, write_results_page
from sweep_jax.reports.standard import curves_figure, standard_sections


def write_report(results: xr.Dataset, folder: Path) -> None:
    sections = standard_sections(results)
    if (results["status"] == "ok").any():
        figure = curves_figure(results, "test_accuracy", "slots", ranked_by="test_accuracy")
        sections.insert(2, Section("test_accuracy_by_slots", "test_accuracy against downlink slots", figure=figure))
    write_results_page(folder, results, sections)
