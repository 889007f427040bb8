"""A grid: every combination of some settings' values."""

import dataclasses
import itertools
import math
from collections.abc import Iterable
from typing import Any, TypeVar

from sweep_jax.errors import InputError
from sweep_jax.settings import did_you_mean, settings_of, validated

T = TypeVar("T")

MAX_RUNS = 100_000


def grid(base: T, **axes: Any) -> list[T]:
    """Return one config for each combination of the axes' values, with the last axis varying fastest.

    An axis is an iterable of values or a single value. Repeats are dropped. For a tuple-valued setting, a tuple is one
    value and a list of tuples is an axis.

    >>> from sweep_jax import RunConfig
    >>> [(run.rounds, run.seed) for run in grid(RunConfig(), rounds=[10, 20], seed=range(2))]
    [(10, 0), (10, 1), (20, 0), (20, 1)]
    """
    start: Any = validated(base)
    settings = settings_of(start.__class__)
    values = {}
    for name, axis in axes.items():
        if name not in settings:
            raise InputError(f"--{name} is not a setting of {type(base).__name__}{did_you_mean(name, settings)}.")
        is_one_tuple = settings[name].is_tuple and isinstance(axis, tuple)
        if is_one_tuple or isinstance(axis, str) or not isinstance(axis, Iterable):
            axis = [axis]
        listed = list(itertools.islice(axis, MAX_RUNS + 1))
        if not listed:
            raise InputError(f"--{name} has no values.")
        if len(listed) > MAX_RUNS:
            raise InputError(f"--{name} has more than {MAX_RUNS:,} values, the limit of runs in one sweep.")
        values[name] = list(dict.fromkeys(settings[name].cast(value) for value in listed))

    count = math.prod(len(axis) for axis in values.values())
    if count > MAX_RUNS:
        factors = " x ".join(f"{len(axis):,} of --{name}" for name, axis in values.items() if len(axis) > 1)
        raise InputError(f"The grid has {count:,} runs ({factors}); the limit for one sweep is {MAX_RUNS:,}.")
    points = itertools.product(*values.values())
    return [dataclasses.replace(start, **dict(zip(values, point, strict=True))) for point in points]
