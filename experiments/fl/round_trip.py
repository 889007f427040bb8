"""Which direction limits learning at equal power, and what compression buys, on non-iid MNIST.

Every point's step size is chosen on validation data with a seed of its own, and then trained on the reported seeds.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from experiments.fl import study
from fl_jax import FLConfig
from sweep_jax import grid
from sweep_jax.commands import terminal
from sweep_jax.reports.page import Section, write_page
from sweep_jax.reports.plots import new_figure, plot_band
from sweep_jax.reports.summary import mean_interval
from sweep_jax.store.results import all_warnings

SNRS_DB = [-30, -20, -10, 0, 20]
RATES = [0.006, 0.02, 0.06, 0.2, 0.5]
UPLINKS = ["ergodic_analog", "ergodic_blind", "digital"]
DOWNLINKS = {"downlink": "model", "downlink of differences": "difference"}
COMPRESSORS: dict[str, dict] = {
    "none": {},
    "top 1%": {"compress": "topk", "keep_fraction": 0.01},
    "random 10%": {"compress": "randk", "keep_fraction": 0.1},
    "4 bits": {"compress": "quantize", "bits": 4},
    "sign": {"compress": "sign"},
}


def tuned(points: Sequence[FLConfig]) -> list[xr.Dataset]:
    return study.tuned(points, RATES, lambda runs: runs["validation_accuracy"].values[:, -1])


def cell(runs: xr.Dataset) -> str:
    accuracy = "{:.1f} ± {:.1f}".format(*mean_interval(100 * runs["test_accuracy"].values[:, -1]))
    if (runs["status"] == "diverged").any():
        return "diverged"
    return f"{accuracy} ({runs['learning_rate'].values[0]:g})"


def against_snr(base: FLConfig) -> tuple[Section, list[xr.Dataset]]:
    """One direction is noisy at a time, and the other perfect."""
    links = {
        f"{name} uplink": grid(base, uplink=name, uplink_snr_db=SNRS_DB)
        for name in ("ergodic_analog", "ergodic_blind", "digital")
    }
    noisy = dataclasses.replace(base, scheme="product")
    links |= {name: grid(noisy, send=send, snr_db=SNRS_DB) for name, send in DOWNLINKS.items()}
    perfect, *points = found = tuned([base, *(point for points in links.values() for point in points)])
    figure, panel = new_figure(size=(7.0, 4.2))
    rows = [["perfect links", *[cell(perfect)] * len(SNRS_DB)]]
    for name, at, marker in zip(links, range(0, len(points), len(SNRS_DB)), "osD^v", strict=True):
        along = points[at : at + len(SNRS_DB)]
        plot_band(
            panel, SNRS_DB, np.transpose([runs["test_accuracy"].values[:, -1] for runs in along]), name, marker=marker
        )
        rows.append([name, *map(cell, along)])
    panel.axhline(perfect["test_accuracy"].values[:, -1].mean(), color="0.4", linestyle=":", label="perfect links")
    panel.set(xlabel="SNR of the noisy direction (dB)", ylabel="test accuracy", ylim=(0, 1), xticks=SNRS_DB)
    table = pd.DataFrame(rows, columns=["noisy direction", *(f"{snr} dB" for snr in SNRS_DB)])
    return Section(
        "snr", "Accuracy in % (and the chosen step size) against SNR", "", table, _with_legend(figure)
    ), found


def against_slots(base: FLConfig) -> tuple[Section, list[xr.Dataset]]:
    """The digital uplink at 20 dB under each compressor, with error feedback, beside the analog one."""
    points = {
        name: dataclasses.replace(base, uplink="digital", error_feedback=True, **settings)
        for name, settings in COMPRESSORS.items()
    }
    points["analog, uncompressed"] = dataclasses.replace(base, uplink="ergodic_analog")
    figure, panel = new_figure(size=(7.0, 4.2))
    rows, found = [], tuned(list(points.values()))
    for name, runs in zip(points, found, strict=True):
        slots = runs["total_slots"].values.mean(axis=0)
        plot_band(panel, slots, runs["test_accuracy"].values, name, marker=".")
        rows.append([name, f"{slots[-1] / 1e6:.3g}", cell(runs)])
    panel.set(xlabel="slots of both links", ylabel="test accuracy", xscale="log")
    table = pd.DataFrame(rows, columns=["uplink", "million slots", "accuracy in % (step size)"])
    return Section("slots", "Accuracy against the slots of both links", "", table, _with_legend(figure)), found


def _with_legend(figure: Figure) -> Figure:
    figure.legend(loc="outside right upper", fontsize=8, frameon=False)
    return figure


def main() -> None:
    shared = {"dataset": "mnist", "partition": "dirichlet", "dirichlet_alpha": 0.3, "validation_fraction": 0.1}
    small, large = {"model": "mlp", "clients": 20, "rounds": 50}, {"model": "cnn", "clients": 50, "rounds": 200}
    base = study.sized(small, large, **shared, scheme="ideal", eval_every=5)
    (by_snr, first), (by_slots, second) = against_snr(base), against_slots(base)
    sections = [by_snr, by_slots]
    note = (
        f"MNIST, {base.model}, {base.clients} clients, {base.rounds} rounds, {study.FLAGS.seeds} seeds; 95% intervals"
    )
    warnings = list(dict.fromkeys(text for runs in (*first, *second) for text in all_warnings(runs)))
    for section in sections:
        terminal.print_table(section.table, section.heading)
    print(f"Report: {write_page(Path(study.FLAGS.out), 'The whole round trip', sections, note, warnings)}")


if __name__ == "__main__":
    study.run(main, __doc__, "round-trip")
