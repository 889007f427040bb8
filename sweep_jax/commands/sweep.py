"""A whole training command, made from an algorithm."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from absl import flags

from sweep_jax import hosts, runner
from sweep_jax.algorithm import Algorithm
from sweep_jax.commands import terminal
from sweep_jax.commands.flags import define_settings, flag_text
from sweep_jax.commands.program import run_program
from sweep_jax.folder import default_path
from sweep_jax.grids import grid
from sweep_jax.settings import ignored_settings

if TYPE_CHECKING:
    import xarray as xr

FLAGS = flags.FLAGS


def print_summary(results: "xr.Dataset") -> None:
    from sweep_jax import summary

    table = summary.readable(summary.summarise(results))
    terminal.print_table(table, "Final metrics: the mean over seeds ± its 95% interval")


def sweep_command(
    algorithm: Algorithm,
    doc: str | None,
    example: Mapping[str, Any] | None = None,
    check_flags: Callable[[Mapping[str, list]], None] | None = None,
    show: Callable[["xr.Dataset"], None] = print_summary,
    make_configs: Callable[[Mapping[str, Any]], Sequence[Any]] | None = None,
) -> NoReturn:
    """Define the flags, run the sweep that they describe, and exit.

    Args:
        algorithm: What to train. Each setting of its config becomes a flag.
        doc: The top of `--help`.
        example: The axes to sweep when no setting is given.
        check_flags: Sees the axes that were given, and may refuse a combination of flags.
        show: Prints the results.
        make_configs: Turns the axes into runs, if not as a grid over the default config.
    """
    read_axes = define_settings(algorithm.config)
    _define_flags()

    def main() -> None:
        axes: Mapping[str, Any] = read_axes()
        if check_flags:
            check_flags(axes)
        if not axes and example:
            axes = example
            print(f"No setting was given, so this runs an example: {' '.join(_as_flags(algorithm, axes))}")
        configs = make_configs(axes) if make_configs else grid(algorithm.config(), **axes)
        for name in set(axes).intersection(*map(ignored_settings, configs)):
            print(f"note: --{name} has no effect with the other settings of this sweep.", file=sys.stderr)
        out = Path(FLAGS.out) if FLAGS.out else default_path(algorithm.name)
        with terminal.progress_bar() as progress:
            results = runner.sweep(
                algorithm,
                configs,
                out=out,
                chunk_size=FLAGS.chunk_size,
                memory_gib=FLAGS.memory_gib,
                checkpoint_seconds=FLAGS.checkpoint_seconds,
                progress=progress,
                flags=FLAGS.read_flags_from_files(sys.argv[1:]),
            )
        if hosts.is_first():
            show(results)
            if results.attrs["note"]:
                print(f"Data: {results.attrs['note']}")
            print(f"Report: {out / 'report.html'}")

    run_program(main, f"{doc}\n{_GRID_HELP}")


_GRID_HELP = """A comma list makes a setting an axis of the grid: --seed=0,1,2 or --seed=0..7 (both ends included).
Each value of a [static] setting is compiled apart; the others are swept with no new compile."""


def _as_flags(algorithm: Algorithm, axes: Mapping[str, Any]) -> list[str]:
    configs = grid(algorithm.config(), **axes)
    return [f"--{name}={','.join(dict.fromkeys(flag_text(getattr(c, name)) for c in configs))}" for name in axes]


def _define_flags() -> None:
    flags.DEFINE_string("out", None, "The result folder; by default a new one under results/. A sweep there goes on.")
    flags.DEFINE_integer("chunk_size", None, "The most runs in one compiled call; by default chosen for the device.")
    flags.DEFINE_float("memory_gib", None, "Memory for data and runs, in GiB; by default most of what is free.")
    flags.DEFINE_float("checkpoint_seconds", runner.CHECKPOINT_SECONDS, "The least time between checkpoints.")
