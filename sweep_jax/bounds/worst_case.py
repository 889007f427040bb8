"""A search for the problem on which a bound is closest to failing, by differential evolution over batched runs."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from sweep_jax.algorithm import Algorithm
from sweep_jax.bounds.theory import Theory, chosen
from sweep_jax.engine.plan import plan_runs
from sweep_jax.errors import InputError
from sweep_jax.grids import grid
from sweep_jax.settings import ignored_settings, settings_of
from sweep_jax.simulation import simulate
from sweep_jax.types import Value

POPULATION = 64
CONFIRMING_REPEATS = 256
_ENOUGH = 100.0  # a ratio at which the search stops, since a greater one only overflows
_AT_END = 0.2  # the share of a coordinate that stands for each end of its range, where worst cases tend to lie


class Range(NamedTuple):
    """Where a setting is sought: by its logarithm if `low` is above 0, and else evenly."""

    low: float
    high: float
    or_zero: bool = False
    length: int | None = None  # for a setting that is a tuple

    def at(self, place: float, kind: type) -> float:
        """The value at a `place` from 0 to 1. It has three digits, so that a short flag gives it exactly."""
        if self.or_zero and place < _AT_END:
            return kind(0)
        low, high, place = self.low, self.high, np.clip((place - _AT_END) / (1 - 2 * _AT_END), 0, 1)
        value = low * (high / low) ** place if low > 0 else low + (high - low) * place
        return round(value) if kind is int else float(f"{value:.3g}")


class Hunt(NamedTuple):
    """Where one paper's worst cases are sought."""

    theory: Theory
    usual: Mapping[str, Value]  # sizes at which a run is cheap
    systems: Sequence[Sequence[Mapping[str, Value]]]  # the first of these groups that suits the bound is searched
    space: Callable[[Any], Mapping[str, Range]]


class Worst(NamedTuple):
    bound: str
    settings: dict[str, Value]  # all that the search chose, with fresh draws


class _Batch:
    """The runs of one system, compiled once for all generations and bounds."""

    def __init__(self, algorithm: Algorithm, hunt: Hunt, system: dict[str, Value], fixed: dict[str, Value]) -> None:
        (run,) = plan_runs(algorithm, grid(algorithm.config(), **as_axes(system | fixed)))
        self.base: Any = run.config
        self.system, self.theory = system, hunt.theory
        left_out = {*fixed, *system, *ignored_settings(self.base)}
        self.space = {name: each for name, each in hunt.space(self.base).items() if name not in left_out}
        self.size = sum(each.length or 1 for each in self.space.values())
        unfinished = dataclasses.replace(algorithm, finish=None, check=None, complete=None, trials={})
        self._curves = jax.jit(
            jax.vmap(lambda values: simulate(unfinished, dataclasses.replace(self.base, **values), run.source.data))
        )

    def settings(self, point: np.ndarray) -> dict[str, Value]:
        places, fields = iter(point), settings_of(type(self.base))
        drawn = {
            name: tuple(each.at(next(places), fields[name].kind) for _ in range(each.length or 1))
            for name, each in self.space.items()
        }
        return {name: values if self.space[name].length else values[0] for name, values in drawn.items()}

    def costs(self, points: np.ndarray, bound: Any) -> np.ndarray:
        """(point,) from (coordinate, point): minus the logarithm of the standing, or more for each unmet condition."""
        settings, costs = [self.settings(point) for point in points.T], []
        with jax.enable_x64(True):
            curves = jax.device_get(self._curves(jax.tree.map(lambda *values: np.array(values), *settings)))
        for at, values in enumerate(settings):
            own = {name: np.array(curve[at], float) for name, curve in curves.items()}
            ratio, unmet = self.theory.standing(dataclasses.replace(self.base, **values), bound, own)
            costs.append(100.0 * unmet - math.log(min(ratio, 10 * _ENOUGH) if ratio > 1e-30 else 1e-30))
        return np.array(costs)

    def search(self, bound: Any, generations: int, progress: Callable[[int, int], None]) -> tuple[float, dict]:
        """The least cost, and its settings."""
        from scipy.optimize import differential_evolution

        def is_enough(intermediate_result: Any) -> bool:
            progress(intermediate_result.nit, generations)
            return intermediate_result.fun < -math.log(_ENOUGH)

        rng = np.random.default_rng(self.base.draws)
        first, box = rng.random((POPULATION, self.size)), [(0, 1)] * self.size
        options = {"tol": 0, "polish": False, "vectorized": True, "updating": "deferred", "callback": is_enough}
        try:
            best = differential_evolution(
                self.costs, box, (bound,), maxiter=generations, init=first, seed=rng, **options
            )
        except RuntimeError as wrapped:
            cause = wrapped.__cause__  # SciPy wraps a refusal of the user's bound, at times twice
            while cause and not isinstance(cause, InputError):
                cause = cause.__cause__
            raise cause or wrapped from None
        return best.fun, self.system | self.settings(best.x)


def worst_cases(
    algorithm: Algorithm,
    hunt: Hunt,
    fixed: dict[str, Value],
    generations: int,
    progress: Callable[[str, int, int], None] = lambda *_: None,
) -> list[Worst]:
    """For each bound that the `fixed` settings choose, the worst problem that was found within its conditions.

    Thousands of candidates can fit the noise of their draws, so run the result again before you believe its ratio.
    """
    batches: dict[str, _Batch] = {}
    (given,) = grid(algorithm.config(), **as_axes(fixed))
    usual = {name: value for name, value in hunt.usual.items() if name not in fixed}
    usual |= {} if "eval_every" in fixed else {"eval_every": fixed.get("rounds") or usual["rounds"]}
    found = []
    for name, bound in chosen(given).items():
        results = []
        for system in _suited(hunt, given, bound, name, fixed):
            if (key := repr(system)) not in batches:
                progress("compiling", 0, 1)
                batches[key] = _Batch(algorithm, hunt, usual | system, fixed)
            if not (batch := batches[key]).size:
                raise InputError("--worst_case has nothing left to choose: every setting that it varies was given.")

            results.append(batch.search(bound, generations, functools.partial(progress, f"searching {name}")))
            if results[-1][0] < -math.log(_ENOUGH):
                break
        _, settings = min(results, key=lambda result: result[0])
        fresh = {"draws": given.draws + 1, "repeats": max(CONFIRMING_REPEATS, given.repeats)}
        found.append(Worst(name, settings | fresh))
    return found


def _suited(hunt: Hunt, given: Any, bound: Any, name: str, fixed: dict[str, Value]) -> list[dict[str, Value]]:
    """The first group of systems that the bound covers, and in which every given setting has an effect."""
    for group in hunt.systems:
        systems = [{key: value for key, value in system.items() if key not in fixed} for system in group]
        configs = {repr(system): (system, dataclasses.replace(given, **system)) for system in systems}
        fits = [
            system
            for system, config in configs.values()
            if not hunt.theory.uncovered(config, bound) and not fixed.keys() & {*ignored_settings(config)}
        ]
        if fits:
            return fits
    if reasons := hunt.theory.uncovered(given, bound):
        raise InputError(f"--worst_case: the bound {name} {', and '.join(reasons)}. Give a system that it covers.")
    return [{}]


def as_axes(values: Mapping[str, Value]) -> dict[str, list]:
    return {name: [value] for name, value in values.items()}
