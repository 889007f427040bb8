"""Confusion matrices as a table and as figures."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from crews_jax.inference.trained import TrainedRun
from sweep_jax.reports.page import Section
from sweep_jax.reports.plots import new_figure, plain
from sweep_jax.reports.summary import describe

MAX_FIGURES = 12


def by_true_class(matrix: np.ndarray) -> np.ndarray:
    """Each row as shares of its class, and 0 for a class without test samples."""
    return matrix / matrix.sum(axis=1, keepdims=True).clip(1e-30)


def confusion_figure(matrix: np.ndarray, class_names: tuple[str, ...], title: str = "") -> Figure:
    figure, panel = new_figure(size=(5.4, 4.6))
    figure.colorbar(panel.imshow(100 * matrix, cmap="Blues", vmin=0, vmax=100), label="% of the true class")
    panel.grid(False)
    panel.set(xlabel="predicted", ylabel="true")
    panel.set_title(plain(title), fontsize=9, wrap=True)
    if len(matrix) <= 30:
        names = list(map(plain, class_names))
        panel.set_xticks(range(len(names)), names, rotation=45, ha="right", fontsize=8)
        panel.set_yticks(range(len(names)), names, fontsize=8)
    for (row, column), share in np.ndenumerate(matrix) if len(matrix) <= 10 else ():
        panel.text(column, row, f"{100 * share:.0f}", ha="center", va="center", color="w" if share > 0.5 else "k")
    return figure


def confusions(runs: Sequence[TrainedRun], labels: pd.DataFrame) -> tuple[pd.DataFrame, list[Section]]:
    """A row for each run and pair of classes, and a figure for each setting that pools its folds and seeds.

    `labels` has a row for each run.
    """
    tables = []
    pools: dict[tuple[str, tuple[str, ...]], list[tuple[TrainedRun, np.ndarray]]] = {}
    for run, label in zip(runs, labels.to_dict("records"), strict=True):
        matrix, pairs = run.confusion(), pd.MultiIndex.from_product([run.class_names] * 2, names=["true", "predicted"])
        rows = pd.DataFrame({"samples": matrix.ravel()}, pairs).reset_index()
        tables.append(rows.assign(**label, held_out=run.data.held_out))
        swept = {name: value for name, value in label.items() if name not in ("note", "run_id", "seed", "fold")}
        pools.setdefault((describe(swept) if swept else "", run.class_names), []).append((run, matrix))
    sections = []
    for number, ((setting, names), pool) in enumerate(itertools.islice(pools.items(), MAX_FIGURES), 1):
        total, title = np.sum([matrix for _, matrix in pool], axis=0), _title([run for run, _ in pool])
        title = f"{setting}\n" * bool(setting) + f"{title}: {np.trace(total) / total.sum():.1%} right"
        figure = confusion_figure(by_true_class(total), names, title)
        tested = "; ".join(dict.fromkeys(run.data.held_out for run, _ in pool))
        heading = "Confusion under the test condition" + f": {setting}" * bool(setting)
        sections.append(Section(f"confusion-{number}", heading, f"Held out: {tested}.", figure=figure))
    return pd.concat(tables), sections


def _title(runs: Sequence[TrainedRun]) -> str:
    folds, seeds = (len({getattr(run.config, name) for run in runs}) for name in ("fold", "seed"))
    tested = runs[0].data.held_out
    title = f"{folds} folds by {tested.partition(' ')[0]}" if folds > 1 else f"Held out: {tested}"
    return title + f", {seeds} seeds" * (seeds > 1)
