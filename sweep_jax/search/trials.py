"""Search for the best setting on the validation split, through Optuna's ask-and-tell.

The study keeps no storage of its own. Its sampler is seeded, so a search that is started again asks for the same
trials, finds their runs in the result folder, and goes on from the first one that is missing.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sweep_jax import user_parts
from sweep_jax.engine.plan import pause_round
from sweep_jax.errors import InputError, import_extra
from sweep_jax.grids import MAX_RUNS, grid
from sweep_jax.search.halving import REDUCTION, SHARES, Ladder
from sweep_jax.settings import RunConfig, Setting, ignored_settings

if TYPE_CHECKING:
    import optuna
    import xarray as xr

OBJECTIVE, ERROR = "validation_accuracy", "validation_mse"  # a regression has the second, and its score is minus that
MAX_TRIALS = 10_000
_RANDOM_TRIALS = 8


class Range(NamedTuple):
    """The numbers from `low` to `high`, both included."""

    low: float
    high: float
    log: bool = False


class Trial(NamedTuple):
    setting: dict[str, object]
    score: float  # the final validation accuracy, as a mean over the trial's runs; NaN if one diverged or lacks it
    scores: tuple[float, ...] = ()  # of each run, in the order of the bases
    pruned_at: int | None = None  # the round at which it was given up, and which its scores are of
    run_ids: tuple[str, ...] = ()


Space = Mapping[str, Range | list]


def search(
    train: Callable[..., "xr.Dataset"],
    bases: Sequence[RunConfig],
    space: Space,
    trials: int,
    batch: int,
    seed: int,
    prune: Callable[[Sequence[str]], None] | None = None,
) -> list[Trial]:
    """Try settings from `space`, and return the trials from best to worst.

    Args:
        train: Runs a sweep of some configs. It gets a whole batch of trials at once, so they share compiled chunks.
        bases: The runs of one trial, such as one config for each seed. A trial replaces their searched settings.
        space: A `Range` or a list of values for each setting.
        trials: How many to try in all.
        batch: How many to try between two updates of the sampler.
        seed: Seeds the sampler.
        prune: If given, hopeless trials are dropped, and it gets the ids of their runs. `train` must then take `until`.
    """
    study, distributions = _study(_check(bases, space, trials, batch), space, batch, seed)
    shares = _shares(bases, space) if prune else [1.0]
    ladder, done = Ladder(study, len(shares), batch), dict[int, Trial]()
    while True:
        is_closing = len(done) == trials
        for trial in (dropped := ladder.judge(is_closing)):
            study.tell(trial, state=import_extra("optuna", "search").trial.TrialState.PRUNED)
        if prune and dropped:
            prune([run_id for trial in dropped for run_id in done[trial.number].run_ids])
        rung, taken = ladder.take(is_closing)
        taken = taken or [study.ask(distributions) for _ in range(min(batch, trials - len(done)))]
        if not taken:
            return sorted((done[number] for number in range(trials)), key=_standing, reverse=True)
        settings = [{name: _tidy(trial.params[name], space[name]) for name in space} for trial in taken]
        scored = _scored(
            functools.partial(train, until=shares[rung]) if prune else train, bases, settings, shares[rung]
        )
        done |= {trial.number: each for trial, each in zip(taken, scored, strict=True)}
        worst = np.nanmin([0, *(each.score for each in done.values())])
        for trial, each in zip(taken, scored, strict=True):
            if math.isnan(each.score):
                study.tell(trial, worst)  # a failed trial would teach the sampler nothing
                continue
            trial.report(each.score, REDUCTION**rung)
            study.tell(trial, each.score) if each.pruned_at is None else ladder.pause(rung, trial)


def _standing(trial: Trial) -> tuple[bool, float, float]:
    is_sound = not math.isnan(trial.score)
    return is_sound, trial.pruned_at or math.inf, trial.score if is_sound else 0


def _shares(bases: Sequence[RunConfig], space: Space) -> list[float]:
    """Those of `SHARES` that end at different evaluations."""
    if fixed := sorted(space.keys() & {"rounds", "eval_every"}):
        raise InputError(f"--prune compares trials at equal rounds, so --search cannot choose {fixed[0]}.")
    shares = list({tuple(pause_round(base, share) for base in bases): share for share in SHARES}.values())
    if len(shares) == 1:
        raise InputError(
            f"--prune needs an evaluation before the last round. Lower --eval_every={bases[0].eval_every}."
        )
    return shares


def _check(bases: Sequence[RunConfig], space: Space, trials: int, batch: int) -> Mapping[str, Setting]:
    """Returns the settings, with those of the parts that may be tried."""
    if not 1 <= trials <= min(MAX_TRIALS, MAX_RUNS // len(bases)):
        raise InputError(f"--search_trials={trials}: must be from 1 to {min(MAX_TRIALS, MAX_RUNS // len(bases)):,}.")
    if batch < 1:
        raise InputError(f"--search_batch={batch}: must be at least 1.")
    ends = {name: list(values[:2] if isinstance(values, Range) else values) for name, values in space.items()}
    richest = max(bases, key=lambda base: len(space.keys() & user_parts.all_settings([base]).keys()))
    corners = grid(richest, **ends)  # refuses an unknown name, or a value outside its setting's limits
    settings = user_parts.all_settings(corners)
    for name, values in space.items():
        if name == "seed" or settings[name].data:
            raise InputError(f"--search: {name} cannot be searched, since trials must share their seeds and data.")
        if isinstance(values, Range) and (values.low >= values.high or (values.log and values.low <= 0)):
            raise InputError(f"--search: the range of {name} must rise, and start above 0 if it is log.")
        if all(name.partition(".")[0] in ignored_settings(config) for config in (*corners, *bases)):
            raise InputError(f"--search: {name} has no effect with the other settings.")
    if not all(getattr(base, "validation_fraction", 0) > 0 for base in bases):
        raise InputError("--validation_fraction must be above 0: a search never chooses on the test split.")
    if "target_accuracy" in space or any(base.target_accuracy for base in bases):
        raise InputError("--target_accuracy ends runs by the test split, so it does not go with --search.")
    return settings


def _study(settings: Mapping[str, Setting], space: Space, batch: int, seed: int) -> tuple["optuna.Study", dict]:
    optuna = import_extra("optuna", "search")
    from sweep_jax.search.sampler import Sampler

    distributions = {}
    for name, values in space.items():
        if not isinstance(values, Range):
            distributions[name] = optuna.distributions.CategoricalDistribution(range(len(values)))
        elif settings[name].kind is int:
            distributions[name] = optuna.distributions.IntDistribution(int(values.low), int(values.high), values.log)
        else:
            distributions[name] = optuna.distributions.FloatDistribution(*values)
    sampler = Sampler(seed, random_trials=max(batch, _RANDOM_TRIALS))
    return optuna.create_study(direction="maximize", sampler=sampler), distributions


def _tidy(drawn: float, values: Range | list) -> object:
    """The setting that Optuna's draw stands for. Four digits keep a flagfile readable."""
    if not isinstance(values, Range):
        return values[int(drawn)]
    return drawn if isinstance(drawn, int) else min(max(float(f"{drawn:.4g}"), values.low), values.high)


def _scored(
    train: Callable[..., "xr.Dataset"], bases: Sequence[RunConfig], settings: Sequence[dict[str, object]], share: float
) -> list[Trial]:
    """The trials after this share of their rounds, even if the folder holds them further on."""
    of_trials = [[user_parts.with_values(base, setting) for base in bases] for setting in settings]
    rows = {config: row for row, config in enumerate(dict.fromkeys(config for each in of_trials for config in each))}
    results = train(list(rows))
    if OBJECTIVE not in results and ERROR not in results:
        raise InputError(f"--search chooses by {OBJECTIVE} or {ERROR}, and these runs have neither.")
    curves = (results[OBJECTIVE] if OBJECTIVE in results else -results[ERROR]).values
    trials = []
    for setting, configs in zip(settings, of_trials, strict=True):
        at, rounds = [rows[config] for config in configs], [pause_round(config, share) for config in configs]
        scores = curves[at, np.searchsorted(results["round"].values, rounds)]
        paused = max(rounds) if share < 1 and not np.isnan(scores).any() else None
        trials.append(
            Trial(setting, float(scores.mean()), tuple(scores.tolist()), paused, tuple(results["run_id"].values[at]))
        )
    return trials
