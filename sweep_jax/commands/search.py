"""`--search`: ranges from flags, and the best setting as a flagfile."""

import dataclasses
import functools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from sweep_jax import identity, user_parts
from sweep_jax.algorithm import Algorithm
from sweep_jax.commands import terminal
from sweep_jax.commands.flags import Axes, axes_as_flags, parse_axis, settings_with_parts
from sweep_jax.engine import hosts
from sweep_jax.errors import InputError
from sweep_jax.grids import grid
from sweep_jax.reports.tables import write_tables
from sweep_jax.search.halving import SHARES
from sweep_jax.search.trials import ERROR, OBJECTIVE, Range, Trial, search
from sweep_jax.settings import RunConfig, did_you_mean
from sweep_jax.store import files
from sweep_jax.store.folder import ResultFolder
from sweep_jax.types import PyTree

if TYPE_CHECKING:
    import xarray as xr

FLAGS = flags.FLAGS
VALIDATION_FRACTION = 0.2
OPTIONS = ("search_trials", "search_batch", "search_seed", "prune")


def define_flags() -> None:
    flags.DEFINE_multi_string(
        "search",
        [],
        "Search a setting for the best validation accuracy: NAME=LOW..HIGH, NAME=LOW..HIGH:log or NAME=A,B,C. A trial's"
        f" score is the mean over the grid of the other flags. --validation_fraction defaults to {VALIDATION_FRACTION}",
    )
    flags.DEFINE_integer("search_trials", 32, "Settings to try. Raise it to go on with a finished search.")
    flags.DEFINE_integer("search_batch", 4, "Trials that train together. Raise it to fill many cores or a GPU.")
    flags.DEFINE_bool(
        "prune", False, "Give up the worse three quarters of the trials at 1/16 of the rounds, and at 1/4."
    )
    flags.DEFINE_integer("search_seed", 0, "Seeds the choice of trials.", lower_bound=0, upper_bound=2**31 - 1)


def parse_space(config_type: type, texts: Sequence[str], axes: Mapping[str, object] = {}) -> dict[str, Range | list]:
    """Read "learning_rate=1e-3..0.1:log" as a range, and "method=crews,epa" as a list."""
    space: dict[str, Range | list] = {}
    for text in sorted(texts, key=lambda text: "." in text.partition("=")[0]):  # a part comes before its settings
        settings = settings_with_parts(config_type, {**axes, **space})
        name, _, values = (part.strip() for part in text.partition("="))
        if name not in settings:
            raise InputError(f"--search={text}: {name} is not a setting{did_you_mean(name, settings)}.")
        if name in space or not values:
            raise InputError(f"--search={text}: name each setting once, as NAME=LOW..HIGH or NAME=A,B,C.")
        field = settings[name]
        if ".." in values and "," not in values and field.kind in (int, float) and not field.is_tuple:
            low, _, high = values.lower().removesuffix(":log").partition("..")
            try:
                space[name] = Range(float(low), float(high), log=values.lower().endswith(":log"))
            except ValueError:
                raise InputError(f"--search={text}: a range is LOW..HIGH or LOW..HIGH:log.") from None
        else:
            space[name] = list(
                dict.fromkeys(
                    v if user_parts.is_loaded_from_file(field, v) else field.cast(v) for v in parse_axis(field, values)
                )
            )
    return space


def run_search(algorithm: Algorithm, axes: Axes, out: Path, run_sweep: Callable[..., "xr.Dataset"]) -> None:
    """Search as the flags say. `run_sweep(algorithm, configs, until=None)` trains runs into `out`."""
    space = parse_space(algorithm.config, FLAGS.search, axes)
    if twice := sorted(space.keys() & axes.keys()):
        raise InputError(f"--{twice[0]} is both set and searched. Give one of the two.")
    bases = grid(algorithm.config(), **{"validation_fraction": VALIDATION_FRACTION, **axes})
    if FLAGS.prune and "eval_every" not in axes:
        bases = [dataclasses.replace(base, eval_every=math.ceil(SHARES[0] * base.rounds)) for base in bases]
    loaded: dict[str, PyTree] = {}

    def load_once(config: RunConfig) -> PyTree:
        if (name := json.dumps(identity.data_settings(config))) not in loaded and algorithm.load:
            loaded[name] = algorithm.load(config)
        return loaded.get(name)

    batches = dataclasses.replace(algorithm, load=load_once, report=lambda results, folder: None)
    prune = ResultFolder(out).prune if hosts.is_first() else lambda run_ids: None
    trials = search(
        functools.partial(run_sweep, batches),
        bases,
        space,
        FLAGS.search_trials,
        FLAGS.search_batch,
        FLAGS.search_seed,
        prune if FLAGS.prune else None,
    )
    if hosts.is_first():
        _write_outcome(algorithm, axes, bases, trials, out)


def judged(bases: Sequence[RunConfig], trials: Sequence[Trial]) -> tuple[list[str], str]:
    """Each trial's verdict, and a sentence on whether the first is resolved from the rest."""
    import pandas as pd

    from sweep_jax.reports import ranking, summary

    runs = pd.DataFrame([{"seed": base.seed, "fold": getattr(base, "fold", None)} for base in bases])
    distinct = {repr(trial.setting): pd.Series(trial.scores) for trial in trials if not trial.pruned_at}
    entries = [each.groupby(summary.replicate_of(runs)).mean() for each in distinct.values()]
    entries = [entry[:0] if each.hasnans else entry for entry, each in zip(entries, distinct.values(), strict=True)]
    found = ranking.verdicts(entries, "higher")
    if ranking.BEST in found:
        conclusion = "The first leads each other setting by a paired t-test."
    elif ranking.MAY_BE_BEST in found:
        conclusion = f"There is no winner: a paired t-test leaves {found.count(ranking.MAY_BE_BEST)} settings level."
    else:
        conclusion = "The order may be chance: a test takes two settings and several seeds (--seed=0..4)."
    by_setting = dict(zip(distinct, found, strict=True))  # a setting may be drawn twice
    return [
        f"pruned at round {each.pruned_at}" if each.pruned_at else by_setting[repr(each.setting)] for each in trials
    ], conclusion


def _write_outcome(
    algorithm: Algorithm, axes: Axes, bases: Sequence[RunConfig], trials: Sequence[Trial], out: Path
) -> None:
    import pandas as pd

    from sweep_jax.reports.standard import write_report

    write_report(found := write_tables(ResultFolder(out)), out)
    objective, sign = (OBJECTIVE, 1) if OBJECTIVE in found else (ERROR, -1)
    if math.isnan(trials[0].score) or trials[0].pruned_at:
        raise InputError(
            "--search: each trial that was not pruned has a run that diverged or gave no score. Try other ranges."
        )
    table = pd.DataFrame([trial.setting | {objective: sign * trial.score} for trial in trials])
    table["verdict"], conclusion = judged(bases, trials)
    is_pruned = pd.Series([bool(trial.pruned_at) for trial in trials])
    count = f"{len(trials)} trials" + f" ({is_pruned.sum()} pruned)" * int(is_pruned.any())
    terminal.print_table(table[~is_pruned].head(10), f"{count}, in the order of their {objective}")
    if is_pruned.any():
        table[f"{objective}_when_pruned"], table[objective] = (
            table[objective].where(is_pruned),
            table[objective].mask(is_pruned),
        )
    print(conclusion)
    best = {name: [value] for name, value in trials[0].setting.items()}
    text = "\n".join([f"# {objective} {sign * trials[0].score:.6g}", *axes_as_flags({**axes, **best}), ""])

    # An earlier search in this folder keeps its files.
    for name in files.numbered("best"):
        path = out / f"{name}.flags"
        if not path.exists() or path.read_bytes() == text.encode():
            break
    files.write_csv(out / f"{name}-trials.csv", table)
    files.write_text(path, text)
    print(f"Train the first setting with: {algorithm.name} --flagfile={path}")
