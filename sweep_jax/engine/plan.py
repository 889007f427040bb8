"""From configs to checked runs, grouped by what they compile to. Nothing here compiles."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from sweep_jax import identity, no_effect, user_parts
from sweep_jax.algorithm import Algorithm
from sweep_jax.engine.versions import Versions
from sweep_jax.errors import InputError
from sweep_jax.grids import MAX_RUNS
from sweep_jax.parts.slots import Label, name_of
from sweep_jax.settings import RunConfig, effective, settings_of, validated
from sweep_jax.store.listing import Run, Source
from sweep_jax.types import PyTree

MAX_GROUPS = 1_000
MAX_CURVE_POINTS = 20_000_000


def evaluation_rounds(config: RunConfig) -> np.ndarray:
    """Completed rounds at each evaluation: eval_every, twice that, and so on, ending with rounds."""
    return np.append(np.arange(config.eval_every, config.rounds, config.eval_every), config.rounds)


def pause_round(config: RunConfig, share: float) -> int:
    """The first evaluation by which this share of the rounds is done."""
    return min(config.rounds, config.eval_every * math.ceil(round(share * config.rounds / config.eval_every, 9)))


def plan_runs(
    algorithm: Algorithm, configs: Sequence[RunConfig], data: PyTree = None, flags: Sequence[str] | None = None
) -> list[Run]:
    """Validate every config, load each data set once, and let the algorithm check each run.

    `flags` tells which settings were given. Without it, those count that differ from their default.
    """
    if not 0 < len(configs) <= MAX_RUNS:
        raise InputError(f"A sweep needs from 1 to {MAX_RUNS:,} runs, not {len(configs):,}.")
    if strangers := [type(config).__name__ for config in configs if not isinstance(config, algorithm.config)]:
        raise InputError(f"{algorithm.name} takes a {algorithm.config.__name__}, not a {strangers[0]}.")
    typed_configs = list(dict.fromkeys(validated(user_parts.with_files_loaded(config)) for config in configs))
    _check_curve_size(typed_configs)
    _check_group_count(typed_configs)
    _check_no_labels(typed_configs)

    versions = Versions(algorithm, typed_configs)
    sources: dict[str, Source] = {}
    runs = []
    for typed in typed_configs:
        config = effective(typed)
        name = json.dumps(identity.data_settings(config))
        if name not in sources:
            loaded = algorithm.load(config) if data is None and algorithm.load else data
            sources[name] = Source(name, loaded, identity.fingerprint(loaded))
        source = sources[name]
        left_open = [name for name, value in vars(typed).items() if value is None]
        if algorithm.complete:
            typed = validated(algorithm.complete(typed, source.data))
            config = effective(typed)
        # A part's trial comes first, as a check would meet the part's faults unprepared. An own algorithm's comes last.
        found = {} if algorithm.is_own else versions.of(typed, config, source)
        if algorithm.check:
            algorithm.check(config, source.data)
        completed = tuple(name for name in left_open if getattr(typed, name) is not None)
        runs.append(Run("", typed, config, source, found, completed=completed))
    if algorithm.is_own:
        runs = [dataclasses.replace(run, versions=versions.of(run.typed, run.config, run.source)) for run in runs]

    names = user_parts.all_settings(typed_configs)
    given = no_effect.changed_settings(typed_configs) if flags is None else dict(no_effect.given_flags(flags, names))
    of_all = no_effect.overridden_flags(flags or (), names) + _unread_data_settings(algorithm, given, data)
    return [
        dataclasses.replace(
            run,
            id=identity.run_id(*run.computation(algorithm.name), run.source.fingerprint),
            warnings=(*of_all, *ignored, *_said_by(run.source.data, *user_parts.own_objects(run.config).values())),
            better=_directions(algorithm, run.config),
        )
        for run, ignored in zip(runs, no_effect.without_effect([run.typed for run in runs], given), strict=True)
    ]


def warnings_of(runs: Iterable[Run]) -> list[str]:
    return list(dict.fromkeys(text for run in runs for text in run.warnings))


def _said_by(*owners: object) -> list[str]:
    return [text for owner in owners for text in getattr(owner, "warnings", ())]


def _unread_data_settings(algorithm: Algorithm, given: Iterable[str], data: PyTree) -> list[str]:
    """Beside `data=`, a data setting that is text still serves as the data's name."""
    fields = [settings_of(algorithm.config).get(name) for name in sorted(given) if data is not None]
    unread = [field for field in fields if field and field.data and (field.kind is not str or field.is_tuple)]
    return [f"--{field.name} has no effect on data that is given as data=." for field in unread]


def _directions(algorithm: Algorithm, config: RunConfig) -> dict[str, str]:
    found: dict[str, str] = {}
    for owner in (algorithm, *user_parts.own_objects(config).values()):
        better = getattr(owner, "better", {})
        if not isinstance(better, Mapping) or not all(value in ("higher", "lower") for value in better.values()):
            raise InputError(f"{name_of(owner)}.better must map each metric's name to 'higher' or 'lower'.")
        found |= better
    return found


def _check_group_count(configs: Sequence[RunConfig]) -> None:
    if (groups := len({jax.tree.structure(effective(config)) for config in configs})) > MAX_GROUPS:
        raise InputError(
            f"The grid needs {groups:,} compilations, one for each combination of its static settings; "
            f"the limit is {MAX_GROUPS:,}. --help marks the static settings."
        )


def _check_no_labels(configs: Sequence[RunConfig]) -> None:
    for name, value in (item for config in configs for item in vars(config).items()):
        if isinstance(value, Label):
            raise InputError(f"--{name}={value} is only the label of a part. Give the part itself, or FILE.py:NAME.")


def distinct(runs: Iterable[Run]) -> list[Run]:
    """One run for each identity."""
    return list({run.id: run for run in runs}.values())


def compile_groups(runs: Iterable[Run]) -> list[list[Run]]:
    """Runs that share data and static settings, and so one compiled program."""
    groups: dict[Any, list[Run]] = {}
    for run in runs:
        groups.setdefault((run.source, jax.tree.structure(run.config)), []).append(run)
    return list(groups.values())


def _check_curve_size(configs: Sequence[RunConfig]) -> None:
    """The results are a dense array over runs and over every round at which some run is evaluated."""
    longest: dict[int, int] = {}
    for config in configs:
        longest[config.eval_every] = max(longest.get(config.eval_every, 0), config.rounds)
    points = sum(rounds // every for every, rounds in longest.items()) + len({config.rounds for config in configs})
    if points * len(configs) > MAX_CURVE_POINTS:
        raise InputError(
            f"--rounds and --eval_every give about {points:,} evaluations for each of {len(configs):,} runs; "
            f"the limit is {MAX_CURVE_POINTS:,} in all. Raise --eval_every."
        )
