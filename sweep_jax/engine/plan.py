"""From configs to checked runs, grouped by what they compile to. Nothing here traces or compiles."""

import dataclasses
import json
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

from sweep_jax import identity
from sweep_jax.algorithm import Algorithm
from sweep_jax.errors import InputError
from sweep_jax.grids import MAX_RUNS
from sweep_jax.settings import effective, ignored_settings, validated

MAX_GROUPS = 1_000
MAX_CURVE_POINTS = 20_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """One data set, held once for all its runs."""

    name: str  # its data settings, as JSON
    data: Any
    fingerprint: str


@dataclasses.dataclass(frozen=True)
class Run:
    id: str
    typed: Any  # the config as the user gave it
    config: Any  # the config that trains: ignored settings are at their defaults
    source: Source

    def row(self) -> dict[str, Any]:
        """What a result folder stores to describe the run."""
        return {
            "run_id": self.id,
            "settings": identity.stored_values(self.typed),
            "ignored": ignored_settings(self.typed),
            "data": self.source.fingerprint,
            "note": str(getattr(self.source.data, "note", "") or ""),
        }


def evaluation_rounds(config: Any) -> np.ndarray:
    """Completed rounds at each evaluation: eval_every, twice that, and so on, ending with rounds."""
    return np.append(np.arange(config.eval_every, config.rounds, config.eval_every), config.rounds)


def plan_runs(algorithm: Algorithm, configs: Sequence[Any], data: Any = None) -> list[Run]:
    """Validate every config, load each data set once, and let the algorithm check each run."""
    if not 0 < len(configs) <= MAX_RUNS:
        raise InputError(f"A sweep needs from 1 to {MAX_RUNS:,} runs, not {len(configs):,}.")
    if strangers := [type(config).__name__ for config in configs if not isinstance(config, algorithm.config)]:
        raise InputError(f"{algorithm.name} takes a {algorithm.config.__name__}, not a {strangers[0]}.")
    typed_configs = list(dict.fromkeys(validated(config) for config in configs))
    _check_curve_size(typed_configs)

    sources: dict[str, Source] = {}
    runs = []
    for typed in typed_configs:
        config = effective(typed)
        name = json.dumps(identity.data_settings(config))
        if name not in sources:
            loaded = algorithm.load(config) if data is None and algorithm.load else data
            sources[name] = Source(name, loaded, identity.fingerprint(loaded))
        source = sources[name]
        if algorithm.complete:
            typed = validated(algorithm.complete(typed, source.data))
            config = effective(typed)
        if algorithm.check:
            algorithm.check(config, source.data)
        runs.append(Run(identity.run_id(algorithm.name, config, source.fingerprint), typed, config, source))

    if (groups := len(compile_groups(runs))) > MAX_GROUPS:
        raise InputError(
            f"The grid needs {groups:,} compilations, one for each combination of its static settings; "
            f"the limit is {MAX_GROUPS:,}. --help marks the static settings."
        )
    return runs


def distinct(runs: Iterable[Run]) -> list[Run]:
    """One run for each identity."""
    return list({run.id: run for run in runs}.values())


def compile_groups(runs: Iterable[Run]) -> list[list[Run]]:
    """Runs that share data and static settings, and so one compiled program."""
    groups: dict[Any, list[Run]] = {}
    for run in runs:
        groups.setdefault((run.source, jax.tree.structure(run.config)), []).append(run)
    return list(groups.values())


def _check_curve_size(configs: Sequence[Any]) -> None:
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
