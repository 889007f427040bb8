"""Progress and tables on the terminal."""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

MAX_TABLE_ROWS = 60
_LOG_SECONDS = 15.0


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yield `update(phase, done, total)`, which shows a bar with the time left, or a line now and then in a log."""
    console = Console(stderr=True)
    columns = ("{task.description}", progress.BarColumn(), progress.TaskProgressColumn())
    times = (progress.TimeElapsedColumn(), "left:", progress.TimeRemainingColumn())
    bar = progress.Progress(*columns, *times, console=console, transient=True, speed_estimate_period=600)
    tasks: dict[str, Any] = {}
    logged_at = 0.0

    def update(phase: str, done: int, total: int) -> None:
        nonlocal logged_at
        is_new = phase not in tasks or done < bar.tasks[tasks[phase]].completed
        if phase not in tasks:
            tasks[phase] = bar.add_task(phase)
        if is_new:
            bar.reset(tasks[phase])
        bar.update(tasks[phase], completed=done, total=total)
        if not console.is_terminal and total and (is_new or time.monotonic() - logged_at > _LOG_SECONDS):
            logged_at = time.monotonic()
            seconds = bar.tasks[tasks[phase]].time_remaining
            left = "" if seconds is None else f", {datetime.timedelta(seconds=round(seconds))} left"
            print(f"{phase}: {done / total:.0%}{left}", file=sys.stderr, flush=True)

    with bar if console.is_terminal else contextlib.nullcontext():
        yield update


def print_table(table: "pd.DataFrame", title: str = "") -> None:
    """Print the first rows of a table as plain text. No cell is cut short to fit the terminal."""
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in table.columns:
        shown.add_column(Text(str(name)))
    for row in table.head(MAX_TABLE_ROWS).itertuples(index=False):
        shown.add_row(*(Text(f"{cell:.6g}" if isinstance(cell, float) else str(cell)) for cell in row))
    if title:
        print(title)
    Console(width=10_000).print(shown)
    if len(table) > MAX_TABLE_ROWS:
        print(f"... and {len(table) - MAX_TABLE_ROWS:,} more rows.")


def print_summary(results: "xr.Dataset") -> None:
    from sweep_jax.reports import summary

    finals = summary.final_table(results)
    metrics = [name for name in summary.curve_names(results) if summary.is_score(name) or (finals[name] != 0).any()]
    print_table(
        summary.readable(summary.summarise(results, metrics)), "Final metrics: the mean over seeds ± its 95% interval"
    )
    if (folds := summary.over_folds(results)) is not None:
        print_table(summary.readable(folds), "Means over the folds")
    if results.attrs["note"]:
        print(f"Data: {results.attrs['note']}")
