"""Search for the best setting on the validation split, through Optuna's ask-and-tell.

The study keeps no storage of its own. Its sampler is seeded, so a search that is started again asks for the same
trials, finds their runs in the result folder, and goes on from the first one that is missing.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sweep_jax.errors import InputError
from sweep_jax.grids import MAX_RUNS, grid
from sweep_jax.settings import ignored_settings, settings_of

if TYPE_CHECKING:
    import xarray as xr

OBJECTIVE = "validation_accuracy"
MAX_TRIALS = 10_000
_RANDOM_TRIALS = 8


class Range(NamedTuple):
    """The numbers from `low` to `high`, both included."""

    low: float
    high: float
    log: bool = False


class Trial(NamedTuple):
    setting: dict[str, Any]
    score: float  # the final validation accuracy, as a mean over the trial's runs; NaN if one of them diverged


Space = Mapping[str, Range | list]


def search(
    train: Callable[[list[Any]], "xr.Dataset"], bases: Sequence[Any], space: Space, trials: int, batch: int, seed: int
) -> list[Trial]:
    """Try settings from `space`, and return the trials from best to worst.

    Args:
        train: Runs a sweep of some configs. It gets a whole batch of trials at once, so they share compiled chunks.
        bases: The runs of one trial, such as one config for each seed. A trial replaces their searched settings.
        space: A `Range` or a list of values for each setting.
        trials: How many to try in all.
        batch: How many to try between two updates of the sampler.
        seed: Seeds the sampler.
    """
    _check(bases, space, trials, batch)
    study, distributions = _study(bases[0].__class__, space, batch, seed)
    done: list[Trial] = []
    while len(done) < trials:
        asked = [study.ask(distributions) for _ in range(min(batch, trials - len(done)))]
        settings = [{name: _tidy(trial.params[name], space[name]) for name in space} for trial in asked]
        scores = _scores(train, bases, settings)
        for trial, score in zip(asked, scores, strict=True):
            study.tell(trial, np.nan_to_num(score))  # a failed trial would teach the sampler nothing
        done += map(Trial, settings, scores)
    return sorted(done, key=lambda trial: -np.nan_to_num(trial.score, nan=-np.inf))


def _check(bases: Sequence[Any], space: Space, trials: int, batch: int) -> None:
    if not 1 <= trials <= min(MAX_TRIALS, MAX_RUNS // len(bases)):
        raise InputError(f"--search_trials={trials}: must be from 1 to {min(MAX_TRIALS, MAX_RUNS // len(bases)):,}.")
    if batch < 1:
        raise InputError(f"--search_batch={batch}: must be at least 1.")
    settings = settings_of(bases[0].__class__)
    ends = {name: list(values[:2] if isinstance(values, Range) else values) for name, values in space.items()}
    corners = grid(bases[0], **ends)  # refuses an unknown name, or a value outside its setting's limits
    for name, values in space.items():
        if name == "seed" or settings[name].data:
            raise InputError(f"--search: {name} cannot be searched, since trials must share their seeds and data.")
        if isinstance(values, Range) and (values.low >= values.high or (values.log and values.low <= 0)):
            raise InputError(f"--search: the range of {name} must rise, and start above 0 if it is log.")
        if all(name in ignored_settings(config) for config in (*corners, *bases)):
            raise InputError(f"--search: {name} has no effect with the other settings.")
    if not all(getattr(base, "validation_fraction", 0) > 0 for base in bases):
        raise InputError("--validation_fraction must be above 0: a search never chooses on the test split.")


def _study(config_type: type, space: Space, batch: int, seed: int) -> tuple[Any, dict[str, Any]]:
    try:
        import optuna
    except ImportError:
        raise InputError('--search needs Optuna. Install the extra: pip install ".[search]"') from None
    from sweep_jax.search.sampler import Sampler

    distributions: dict[str, Any] = {}
    for name, values in space.items():
        if not isinstance(values, Range):
            distributions[name] = optuna.distributions.CategoricalDistribution(range(len(values)))
        elif settings_of(config_type)[name].kind is int:
            distributions[name] = optuna.distributions.IntDistribution(int(values.low), int(values.high), values.log)
        else:
            distributions[name] = optuna.distributions.FloatDistribution(*values)
    sampler = Sampler(seed, random_trials=max(batch, _RANDOM_TRIALS))
    return optuna.create_study(direction="maximize", sampler=sampler), distributions


def _tidy(drawn: Any, values: Range | list) -> Any:
    """The setting that Optuna's draw stands for. Four digits keep a flagfile readable."""
    if not isinstance(values, Range):
        return values[drawn]
    return drawn if isinstance(drawn, int) else min(max(float(f"{drawn:.4g}"), values.low), values.high)


def _scores(
    train: Callable[[list[Any]], "xr.Dataset"], bases: Sequence[Any], settings: Sequence[dict[str, Any]]
) -> list[float]:
    from sweep_jax.reports.summary import final_table

    configs = [dataclasses.replace(base, **setting) for setting in settings for base in bases]
    unique = list(dict.fromkeys(configs))
    finals = dict(zip(unique, final_table(train(unique))[OBJECTIVE], strict=True))
    return np.array([finals[config] for config in configs]).reshape(len(settings), -1).mean(axis=1).tolist()
