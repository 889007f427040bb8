"""A whole command that checks convergence bounds: preset problems, sweeps over them, and two searches."""

import dataclasses
import math
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NoReturn

from absl import flags

from sweep_jax import no_effect, user_parts
from sweep_jax.algorithm import Algorithm
from sweep_jax.bounds.worst_case import Hunt, Worst, as_axes, worst_cases
from sweep_jax.commands import flagfile, terminal
from sweep_jax.commands.flags import Axes, flag_text
from sweep_jax.commands.sweep import sweep_command
from sweep_jax.errors import InputError
from sweep_jax.grids import MAX_RUNS, grid
from sweep_jax.settings import RunConfig, settings_of
from sweep_jax.types import Value

if TYPE_CHECKING:
    import xarray as xr

FLAGS = flags.FLAGS
MAX_PRINTED_RUNS = 12

RandomProblems = Callable[..., Sequence[RunConfig]]  # (count, seed, **fixed settings) -> configs


def bound_command(
    algorithm: Algorithm, doc: str | None, presets: Mapping[str, RunConfig], random_problems: RandomProblems, hunt: Hunt
) -> NoReturn:
    """Define the flags, check the bounds on the problems that they describe, and exit."""
    flags.DEFINE_integer(
        "random_problems",
        None,
        "Search for violations among this many random quadratic problems, drawn from --seed. "
        "A setting that is given stays fixed.",
    )

    flags.DEFINE_integer(
        "worst_case",
        None,
        "Seek the quadratic problem with the greatest ratio of left side to bound for this many steps, such as 60, and "
        "confirm it on fresh draws. A setting that is given stays fixed.",
        lower_bound=1,
    )
    worst: list[Worst] = []

    def make_configs(axes: Axes) -> Sequence[RunConfig]:
        if FLAGS.worst_case:
            if FLAGS.random_problems is not None or FLAGS.dry_run:
                raise InputError("--worst_case goes with neither --random_problems nor --dry_run.")
            fixed = _fixed_settings(algorithm, axes, "--worst_case")
            with terminal.progress_bar() as progress:
                worst.extend(worst_cases(algorithm, hunt, fixed, FLAGS.worst_case, progress))
            return [run for each in worst for run in preset_grid(algorithm, presets, as_axes(fixed | each.settings))]
        if FLAGS.random_problems is None:
            return preset_grid(algorithm, presets, axes)
        if not 1 <= FLAGS.random_problems <= MAX_RUNS:
            raise InputError(f"--random_problems={FLAGS.random_problems}: must be from 1 to {MAX_RUNS:,}.")
        fixed = _fixed_settings(algorithm, axes, "--random_problems")
        parts = {name: fixed.pop(name) for name in list(fixed) if "." in name}
        return [user_parts.with_values(each, parts) for each in random_problems(FLAGS.random_problems, **fixed)]

    def show(results: "xr.Dataset") -> None:
        if worst:
            _print_worst(results, worst, algorithm)
        else:
            _print_verdicts(results, presets)
        print(f"Data: {results.attrs['note']}")

    sweep_command(algorithm, doc, show=show, make_configs=make_configs)


def preset_grid(algorithm: Algorithm, presets: Mapping[str, RunConfig], axes: Axes) -> list[RunConfig]:
    """The grid of `axes` over each problem's preset, whose number of evaluations is kept when `rounds` changes."""
    configs = []
    others = {name: values for name, values in axes.items() if name != "problem"}
    for named in grid(algorithm.config(), problem=axes.get("problem", "quadratic")):
        preset = presets[named.problem]
        for config in grid(preset, **others):
            every = math.ceil(config.rounds * preset.eval_every / preset.rounds)
            configs.append(config if "eval_every" in axes else dataclasses.replace(config, eval_every=every))
    return configs


def _fixed_settings(algorithm: Algorithm, axes: Axes, search: str) -> dict[str, Value]:
    if lists := [name for name, values in axes.items() if isinstance(values, list) and len(values) > 1]:
        raise InputError(f"--{lists[0]} takes one value with {search}, which chooses the other settings.")
    (config,) = grid(algorithm.config(), **axes)
    if config.problem != "quadratic":
        raise InputError(f"--problem={config.problem}: {search} takes quadratic problems only.")
    values = vars(config) | user_parts.part_values(config)
    return {name: values[name] for name in axes}


def _print_worst(results: "xr.Dataset", worst: Sequence[Worst], algorithm: Algorithm) -> None:
    import pandas as pd

    from sweep_jax.bounds import report
    from sweep_jax.reports import summary

    table, rows, commands = summary.final_table(results), [], []
    names = {*settings_of(algorithm.config), *(name for name in FLAGS if "." in name)}
    given = dict(no_effect.given_flags(flagfile.expand(sys.argv[1:]), names))
    distinct = list(dict.fromkeys(repr(each.settings) for each in worst))  # equal runs are trained once
    for each in worst:
        run = table.iloc[[distinct.index(repr(each.settings))]]
        rows.append(report.verdict_table(run, []).set_index("bound", drop=False).loc[each.bound])
        settings = [f"--{name}={flag_text(value)}" for name, value in (given | each.settings).items()]
        commands.append(f"The worst case for {each.bound}:\n  {shlex.join([algorithm.name, *settings])}")
    terminal.print_table(pd.DataFrame(rows), "Each bound's worst case, run again on fresh draws.")
    print(*commands, sep="\n")


def _print_verdicts(results: "xr.Dataset", presets: Mapping[str, RunConfig]) -> None:
    from sweep_jax.bounds import rates, report

    table, axes = report.runs_and_axes(results)
    if len(fitted := rates.rate_table(table, axes)):
        terminal.print_table(fitted.head(3 * MAX_PRINTED_RUNS), rates.METHOD)
    if len(table) <= MAX_PRINTED_RUNS and FLAGS.random_problems is None:
        title = "The left side is a mean over the repeats ± its standard error."
        terminal.print_table(report.verdict_table(table, axes), title)
        return
    worst = report.worst_table(results, presets)
    terminal.print_table(worst.drop(columns="flags"), f"Verdicts over {len(table):,} runs; runs.csv has each one.")
    for name, settings in zip(worst["bound"], worst["flags"], strict=True):
        if settings:
            print(f"The worst run for {name}:\n  {results.attrs['command']} {settings}")
