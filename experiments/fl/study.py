"""What the FL experiments share: their flags, the sweep, and the page of results."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import xarray as xr
from absl import flags
from matplotlib.figure import Figure

from fl_jax import FL, FLConfig
from fl_jax.phy.frame import MASKS
from sweep_jax import grid, load_results, sweep
from sweep_jax.commands import terminal
from sweep_jax.commands.program import run_program
from sweep_jax.reports.page import Section, write_page
from sweep_jax.reports.publication import markdown_table
from sweep_jax.store import files
from sweep_jax.store.results import all_warnings

FLAGS = flags.FLAGS
TUNING_SEED = 1000

METHODS = {
    "product + PLMF": {"scheme": "product", "fill": "plmf"},
    "product + zero": {"scheme": "product", "fill": "zero"},
    "conventional": {"scheme": "conventional", "fill": "plmf"},
    "additive + PLMF": {"scheme": "additive", "fill": "plmf"},
    "truncated + zero": {"scheme": "truncated", "fill": "zero"},
    "truncated + PLMF": {"scheme": "truncated", "fill": "plmf"},
}
STYLES = {name: {"color": f"C{index}", "linestyle": "-" if index < 3 else "--"} for index, name in enumerate(METHODS)}


def run_figure(main: Callable[[], None], doc: str | None, name: str) -> NoReturn:
    flags.DEFINE_enum("mask", None, list(MASKS), "In place of the paper's fixed mask. rotating is this project's.")
    run(main, doc, name)


def run(main: Callable[[], None], doc: str | None, name: str, seeds: int = 3, sizes: bool = True) -> NoReturn:
    if sizes:
        flags.DEFINE_enum("size", "small", ["small", "paper"], "small suits two cores; paper has the paper's settings.")
    flags.DEFINE_string("data_dir", None, "The folder of the data set's files.")
    flags.DEFINE_string("out", None, f"The result folder, by default results/fl-{name}. A sweep there goes on.")
    flags.DEFINE_integer("seeds", seeds, "How many seeds.", lower_bound=1)
    flags.DEFINE_integer("rounds", None, "Rounds, in place of the experiment's own.", lower_bound=1)

    def start() -> None:
        FLAGS.set_default("out", f"results/fl-{name}" + (f"-{FLAGS.size}" if sizes else ""))
        main()

    run_program(start, doc)


def sized(small: dict[str, Any], paper: dict[str, Any], **shared: Any) -> FLConfig:
    """The base config of the size that was asked for."""
    settings = shared | {"small": small, "paper": paper}[FLAGS.size] | {"data_dir": FLAGS.data_dir}
    return FLConfig(**settings | ({"rounds": FLAGS.rounds} if FLAGS.rounds else {}))


def as_printed(small: dict[str, Any], paper: dict[str, Any], **shared: Any) -> FLConfig:
    """`sized` for one of the paper's figures, with its method as printed."""
    return sized(small, paper, **shared, preset="paper", **({"mask": FLAGS.mask} if FLAGS.mask else {}))


def train(configs: Sequence[FLConfig], folder: str = "runs") -> xr.Dataset:
    with terminal.progress_bar() as progress:
        return sweep(FL, configs, out=Path(FLAGS.out, folder), progress=progress, flags=sys.argv[1:])


def tuned(
    points: Sequence[FLConfig], rates: Sequence[float], score: Callable[[xr.Dataset], np.ndarray]
) -> list[xr.Dataset]:
    """The runs of each point at the step size with the highest `score`, (run,), on a seed that is not reported."""
    tried = train([run for point in points for run in grid(point, seed=TUNING_SEED, learning_rate=rates)], "tuning")
    best = np.nan_to_num(score(tried), nan=-np.inf).reshape(len(points), -1).argmax(axis=1)
    seeds = range(FLAGS.seeds)
    chosen = [grid(point, learning_rate=rates[at], seed=seeds) for point, at in zip(points, best, strict=True)]
    results = train([run for runs in chosen for run in runs])
    return [results.isel(run=slice(at * len(seeds), (at + 1) * len(seeds))) for at in range(len(points))]


def train_methods(base: FLConfig, methods: Sequence[str], **axes: Any) -> xr.Dataset:
    return train([run for name in methods for run in grid(base, **METHODS[name], **axes, seed=range(FLAGS.seeds))])


def select(results: xr.Dataset, **settings: Any) -> xr.Dataset:
    """The runs with these settings, in the order of their seeds. Diverged ones stay, and turn a mean into NaN."""
    for name, value in settings.items():
        results = results.isel(run=(results[name] == value).values)
    return results.sortby("seed")


def size_note(results: xr.Dataset) -> str:
    first = results.isel(run=0)
    seeds = f"{FLAGS.seeds} seeds; bands are 95% intervals" if FLAGS.seeds > 1 else "one seed"
    text = f"{first['dataset'].item()}, {first['clients'].item()} clients, {seeds}"
    scale = "scaled down from the paper" if FLAGS.size == "small" or FLAGS.rounds else ""
    method = f"--preset={first['preset'].item()} --mask={','.join(dict.fromkeys(results['mask'].values))}"
    return "; ".join(part for part in (scale, method, text, results.attrs["note"]) if part)


def publish(title: str, table: pd.DataFrame, note: str, figure: Figure | None = None) -> None:
    """Write report.html, table.md and plots/figure.png, and print the table."""
    folder = Path(FLAGS.out)
    files.write_text(folder / "table.md", markdown_table(table, note))
    warnings = [
        text for path in sorted(folder.glob("*/manifest.json")) for text in all_warnings(load_results(path.parent))
    ]
    page = write_page(folder, title, [Section("figure", "Results", table=table, figure=figure)], note, warnings)
    terminal.print_table(table, title)
    print(f"Data: {note}\nReport: {page}")


def claims(rows: Sequence[tuple[str, str, str]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["claim", "paper", "ours"])
