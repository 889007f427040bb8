"""Progress and tables on the terminal."""

import contextlib
import datetime
import itertools
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from rich import box, progress
from rich.cells import cell_len
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from sweep_jax.store.status import CUT_SHORT

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

Row = Mapping[str, str]  # each cell under its column's name

MAX_TABLE_ROWS = 60
_LOG_SECONDS, _LOG_STEPS = 15.0, 4
_LARGE_SHARE = 0.25
_LEAST_ROOM = 40  # for the metrics, beside settings that fill the terminal by themselves


@contextlib.contextmanager
def progress_bar(news: Callable[[], Sequence[Row]] = list) -> Iterator[Callable[[str, int, int], None]]:
    """Yield `update(phase, done, total)`, which shows a bar with the time left, above a table of the `news`.

    A log gets a line at the start, at each quarter and at the end, and every 15 seconds in between. It ends with the
    first row of the news.
    """
    console = Console(stderr=True)
    columns = ("{task.description}", progress.BarColumn(), progress.TaskProgressColumn())
    times = (progress.TimeElapsedColumn(), "left:", progress.TimeRemainingColumn())
    bar = progress.Progress(*columns, *times, console=console, speed_estimate_period=600)
    screen = Live(
        console=console,
        transient=True,
        refresh_per_second=2,
        get_renderable=lambda: Group(bar, _news_table(news(), console.width)),
    )
    tasks: dict[str, progress.TaskID] = {}
    logged_at, logged_step = 0.0, 0

    def update(phase: str, done: int, total: int) -> None:
        nonlocal logged_at, logged_step
        is_new = phase not in tasks or done < bar.tasks[tasks[phase]].completed
        if phase not in tasks:
            tasks[phase] = bar.add_task(phase)
        if is_new:
            bar.reset(tasks[phase])
        bar.update(tasks[phase], completed=done, total=total)
        if console.is_terminal or not total:
            return
        step = _LOG_STEPS * done // total
        if is_new or step != logged_step or (done < total and time.monotonic() - logged_at > _LOG_SECONDS):
            logged_at, logged_step = time.monotonic(), step
            seconds = bar.tasks[tasks[phase]].time_remaining
            left = f", {datetime.timedelta(seconds=round(seconds))} left" if seconds and done < total else ""
            lead = "".join(
                "; leading: " + ", ".join(f"{name}={cell}" for name, cell in row.items()) for row in news()[:1]
            )
            print(f"{phase}: {100 * done // total}%{left}{lead}", file=sys.stderr, flush=True)

    with screen if console.is_terminal else contextlib.nullcontext():
        yield update


def _news_table(rows: Sequence[Row], width: int) -> Table:
    """As many of the columns as fit."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    ends = itertools.accumulate(
        2 + max(cell_len(name), *(cell_len(row.get(name, "")) for row in rows)) for name in names
    )
    names = [name for name, end in zip(names, ends, strict=True) if end <= width]
    return _table(names, ([row.get(name, "-") for name in names] for row in rows))


def _table(names: Iterable[object], rows: Iterable[Iterable[object]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in names:
        table.add_column(Text(str(name)))
    for row in rows:
        table.add_row(*(Text(f"{cell:.6g}" if isinstance(cell, float) else str(cell)) for cell in row))
    return table


def print_table(table: "pd.DataFrame", title: str = "") -> None:
    """Print the first rows of a table as plain text. No cell is cut short to fit the terminal."""
    if title:
        print(title)
    Console(width=10_000).print(_table(table.columns, table.head(MAX_TABLE_ROWS).itertuples(index=False)))
    if len(table) > MAX_TABLE_ROWS:
        print(f"... and {len(table) - MAX_TABLE_ROWS:,} more rows.")


def print_summary(results: "xr.Dataset") -> None:
    """The final metrics within the terminal's width, without those that say nothing of how the settings differ."""
    from sweep_jax.reports import metrics, standard, summary

    means, axes = summary.with_texts(results, summary.summarise(results)), summary.distinct_runs(results)[1]
    is_cut = means.filter(CUT_SHORT).any(axis=1)
    if metrics.to_target(results):
        spent = summary.readable(summary.spent_to_target(results))
        print_fitted(
            spent, [name for name in spent if name in (*axes, "reached", "never", *CUT_SHORT)], standard.TO_TARGET_TITLE
        )
    if len(latest := summary.so_far(results, metrics.curve_names(results)[0])):
        _print_means(latest, [*axes, "round"], standard.SO_FAR_TITLE)
    if not is_cut.all():
        _print_means(means[~is_cut], axes, "Final metrics: the mean over seeds ± its 95% interval")
    if is_cut.any() and not is_cut.all():
        print(summary.NO_FINAL_MEAN)
    if not is_cut.all() and (folds := summary.over_folds(results)) is not None:
        _print_means(folds, [name for name in axes if name != "fold"], "Means over the folds")
    if followers := [name for name in summary.varied_settings(results)[1] if name not in axes]:
        text = f"These follow from the other settings: {', '.join(followers)}."
        print(textwrap.fill(text, shutil.get_terminal_size().columns))
    if (means["diverged"] > means["runs"]).any():
        print(summary.NO_MEAN)
    if results.attrs["note"]:
        print(f"Data: {results.attrs['note']}")


def _print_means(means: "pd.DataFrame", axes: Sequence[str], title: str) -> None:
    from sweep_jax.reports import metrics, summary

    text = summary.readable(means)
    counts = ("diverged", *CUT_SHORT)
    keys = [*axes, "runs", *(name for name in counts if name in means and means[name].any())]
    names = [name for name in text if name not in (*keys, *counts)]
    has_mean = (means["diverged"] <= means["runs"]).to_numpy()
    shares = means[list(filter(metrics.is_lost_share, names))].select_dtypes(float)
    alarming = [name for name in shares if shares[name].max() >= _LARGE_SHARE]

    def tells(name: str) -> bool:
        cells = set(text[name][has_mean])
        is_alone = has_mean.sum() == 1 and cells - {"0", summary.UNUSED}  # there is nothing for it to differ from
        return len(cells) > 1 or bool(is_alone) or metrics.is_score(name) or f"{name}_interval" not in means

    print_fitted(text[[*keys, *dict.fromkeys([names[0], *alarming, *filter(tells, names)])]], keys, title)


def print_fitted(text: "pd.DataFrame", keys: Sequence[str], title: str) -> None:
    """A table of text within the terminal's width. It goes on in further blocks, each of which repeats the `keys`."""
    widths = {name: 2 + max(map(cell_len, [name, *text[name].head(MAX_TABLE_ROWS)])) for name in text}
    room = max(shutil.get_terminal_size().columns - sum(widths[name] for name in keys), _LEAST_ROOM)
    blocks: list[list[str]] = []
    for name in text.columns.drop(list(keys)):
        if not blocks or sum(widths[each] for each in (*blocks[-1], name)) > room:
            blocks.append([])
        blocks[-1].append(name)
    for at, block in enumerate(blocks):
        print_table(text[[*keys, *block]], "" if at else title)
