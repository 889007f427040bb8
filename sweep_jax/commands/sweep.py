"""A whole training command, made from an algorithm."""

import functools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from absl import flags

from sweep_jax.algorithm import Algorithm
from sweep_jax.commands import cluster, flagfile, search, terminal
from sweep_jax.commands.flags import Axes, axes_as_flags, define_settings
from sweep_jax.commands.leaders import Leaders
from sweep_jax.commands.program import run_program
from sweep_jax.engine import hosts, runner
from sweep_jax.engine.devices import format_bytes
from sweep_jax.engine.dry_run import Preview, preview
from sweep_jax.errors import InputError, warn
from sweep_jax.grids import grid
from sweep_jax.settings import RunConfig, settings_of
from sweep_jax.store.folder import ResultFolder, default_path

if TYPE_CHECKING:
    import xarray as xr

FLAGS = flags.FLAGS


def sweep_command(
    algorithm: Algorithm,
    doc: str | None,
    example: Axes | None = None,
    show: Callable[["xr.Dataset"], None] = terminal.print_summary,
    make_configs: Callable[[Axes], Sequence[RunConfig]] | None = None,
    more_axes: Callable[[Mapping[str, list]], Axes] = lambda axes: {},
) -> NoReturn:
    """Define the flags, run the sweep that they describe, and exit.

    Args:
        algorithm: What to train. Each setting of its config becomes a flag.
        doc: The top of `--help`.
        example: The axes to sweep when no setting is given.
        show: Prints the results, with their data's note.
        make_configs: Turns the axes into runs, if not as a grid over the default config.
        more_axes: The axes that those given imply, such as every fold.
    """
    read_axes = define_settings(algorithm.config)
    _define_flags()
    cluster.define_flags()
    if can_search := "validation_fraction" in settings_of(algorithm.config) and not make_configs:
        search.define_flags()

    def main() -> None:
        cluster.join()  # before a user's file is run, which may use a device
        given = read_axes()
        axes: Axes = {**more_axes(given), **given}
        out = Path(FLAGS.out) if FLAGS.out else default_path(algorithm.name)
        if can_search and FLAGS.search:
            if FLAGS.dry_run:
                raise InputError("--dry_run cannot show a --search, whose trials depend on earlier results.")
            leaders = Leaders([*_swept(axes), *(text.partition("=")[0].strip() for text in FLAGS.search)])
            search.run_search(algorithm, axes, out, functools.partial(_train, out=out, leaders=leaders))
            return
        if idle := [name for name in search.OPTIONS if can_search and FLAGS[name].present]:
            warn(f"--{idle[0]} has no effect without --search.")
        if not axes and example:
            axes = example
            print(f"No setting was given, so this runs an example: {' '.join(axes_as_flags(axes))}")
        configs = make_configs(axes) if make_configs else grid(algorithm.config(), **axes)
        if FLAGS.dry_run:
            with terminal.progress_bar() as progress:
                plan = preview(algorithm, configs, out=out, progress=progress, **_shared_options())
            _print_preview(plan)
            return
        results = _train(algorithm, configs, out, Leaders(_swept(axes)))
        if hosts.is_first():
            show(results)
            _print_extension(ResultFolder(out), results["run_id"].values)
            if results["warnings"].values.any():
                print("There were warnings, which the report lists.")
            print(f"Report: {out / 'report.html'}")

    run_program(main, f"{doc}\n{_GRID_HELP}")


_GRID_HELP = """A comma list makes a setting an axis of the grid: --seed=0,1,2 or --seed=0..7 (both ends included).
Each value of a [static] setting is compiled apart; the others are swept with no new compile.
A part of your own is given as FILE.py:NAME, and its settings as in --fill.weight=0.2,0.8."""


def _swept(axes: Axes) -> list[str]:
    return [name for name, values in axes.items() if isinstance(values, list | range) and len(values) > 1]


def _shared_options() -> dict[str, Any]:
    """What both `sweep` and `preview` take."""
    options = {name: FLAGS[name].value for name in ("chunk_size", "memory_gib", "repeatable")}
    return options | {"flags": flagfile.expand(sys.argv[1:])}


def _train(
    algorithm: Algorithm, configs: Sequence[RunConfig], out: Path, leaders: Leaders, until: float | None = None
) -> "xr.Dataset":
    options: dict[str, Any] = _shared_options() | {
        name: FLAGS[name].value for name in ("checkpoint_seconds", "keep_gib", "tensorboard")
    }
    with terminal.progress_bar(leaders.rows) as progress:
        return runner.sweep(algorithm, configs, out=out, progress=progress, until=until, watchers=[leaders], **options)


def _print_extension(folder: ResultFolder, run_ids: Iterable[str]) -> None:
    if extended := sum("extends" in record for record in folder.records(list(set(run_ids))).values()):
        print(f"Runs that went on from shorter ones: {extended:,}.")
    if size := folder.kept_bytes():
        print(f"Kept so that more --rounds can go on: {format_bytes(size)} (--keep_gib).")


def _print_preview(plan: Preview) -> None:
    import pandas as pd

    print(f"Runs: {plan.runs:,} in the grid, {plan.distinct:,} distinct, {plan.pending:,} still to train.")
    if plan.groups:
        table = pd.DataFrame(plan.groups)
        table["chunk_memory"] = table.pop("chunk_bytes").map(format_bytes)
        terminal.print_table(table, f"Compile groups: {len(table):,}")
        print(
            f"Expected memory: {format_bytes(plan.peak_bytes)} of a budget of {format_bytes(plan.budget)}, with "
            f"{format_bytes(plan.data_bytes)} of data and {plan.workers} chunks at a time."
        )


def _define_flags() -> None:
    flags.DEFINE_string("out", None, "The result folder; by default a new one under results/. A sweep there goes on.")
    flags.DEFINE_integer("chunk_size", None, "The most runs in one compiled call; by default chosen for the device.")
    flags.DEFINE_float("memory_gib", None, "Memory for data and runs, in GiB; by default most of what is free.")
    flags.DEFINE_float("checkpoint_seconds", runner.CHECKPOINT_SECONDS, "The least time between checkpoints.")
    flags.DEFINE_float(
        "keep_gib", runner.KEEP_GIB, "Room in --out for runs' last states, from which more --rounds go on."
    )
    flags.DEFINE_bool("tensorboard", False, "Write the curves under OUT/tensorboard while they grow.")
    flags.DEFINE_bool("repeatable", False, "On a GPU, repeat and resume runs to the last bit, at some cost in speed.")
    flags.DEFINE_bool("dry_run", False, "Print the runs, compile groups and expected memory, without training.")
