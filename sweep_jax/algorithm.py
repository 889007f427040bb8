"""What an algorithm gives the engine."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.typing import ArrayLike


class Mean(NamedTuple):
    """A step metric whose rounds count unequally: the curve shows sum(weight * value) / sum(weight)."""

    value: ArrayLike
    weight: ArrayLike


@dataclasses.dataclass(frozen=True, kw_only=True)
class Algorithm:
    """Three pure functions that train one run, and optional hooks that run on the host.

    Attributes:
        name: Names the results. A result folder holds runs of one algorithm.
        config: Its config class, which extends `RunConfig`.
        init: `(config, data, key) -> state`, a pytree of arrays.
        step: `(config, data, state, key, t) -> (state, metrics)` for t = 0, 1, ... The key depends on (seed, t) alone.
            The metrics are scalars, and are averaged over the rounds between two evaluations.
        evaluate: `(config, data, state, key) -> metrics`, scalars. The key depends on the seed alone.
        load: `(config) -> data`, a pytree of arrays shared by all runs with equal `data=True` settings. If the data has
            a `note` (such as "synthetic"), every report shows it.
        complete: `(config, data) -> config`, with the settings that were left to the data filled in.
        check: `(config, data)`; raises `InputError` for an impossible setting. Called before anything is compiled.
        model: `(state) -> nested dict of arrays` to save for each finished run.
        finish: `(config, data, curves) -> results`, in float64 on the host. An array over the evaluations is a curve;
            a number or string is one more column of `runs.csv`.
        report: `(results, folder)`; writes `report.html` in place of the standard one.
        ceilings: Step metrics that mark a run as diverged once they pass a value, though still finite.
        cpu_options: XLA options for compiling on a CPU, which must change speed only. They are dropped where the
            installed XLA does not know them.
        float64: Trace and run with 64-bit types enabled.
    """

    name: str
    config: type
    init: Callable[[Any, Any, jax.Array], Any]
    step: Callable[[Any, Any, Any, jax.Array, jax.Array], tuple[Any, Mapping[str, Any]]]
    evaluate: Callable[[Any, Any, Any, jax.Array], Mapping[str, Any]]
    load: Callable[[Any], Any] | None = None
    complete: Callable[[Any, Any], Any] | None = None
    check: Callable[[Any, Any], None] | None = None
    model: Callable[[Any], Mapping[str, Any]] | None = None
    finish: Callable[[Any, Any, dict[str, np.ndarray]], Mapping[str, Any]] | None = None
    report: Callable[[Any, Any], None] | None = None
    ceilings: Mapping[str, float] = dataclasses.field(default_factory=dict, hash=False)
    cpu_options: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)
    float64: bool = False
