"""The two programs that the engine compiles for a chunk of runs: its start, and one segment of training."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from sweep_jax.algorithm import Algorithm
from sweep_jax.identity import as_arrays
from sweep_jax.layout import is_wide, map_over
from sweep_jax.settings import RunConfig
from sweep_jax.tallies import Metrics, Tally, tallies
from sweep_jax.types import PyTree

_INIT, _STEP, _EVALUATE = range(3)


class Programs(NamedTuple):
    """Jitted functions over a leading axis of runs."""

    start: Any  # (configs, data) -> states
    advance: Any  # (configs, data, states, sums so far, first, last) -> (states, metrics, healthy); donates states


def stack_configs(configs: Sequence[RunConfig]) -> PyTree:
    """One config whose leaves are arrays over the runs."""

    def stack(*values: float) -> np.ndarray:
        return np.array(values, np.int32 if isinstance(values[0], int) else jnp.result_type(float))

    return jax.tree.map(stack, *configs)


def _stream(config: RunConfig, stream: int) -> jax.Array:
    return jax.random.fold_in(jax.random.key(config.seed, impl="threefry2x32"), stream)


def evaluation_key(config: RunConfig) -> jax.Array:
    """The key that `Algorithm.evaluate` gets at every evaluation of a run."""
    return _stream(config, _EVALUATE)


def start_key(config: RunConfig) -> jax.Array:
    """The key that `Algorithm.init` gets."""
    return _stream(config, _INIT)


def round_key(config: RunConfig, t: jax.Array) -> jax.Array:
    """The key that `Algorithm.step` gets in round t."""
    return jax.random.fold_in(_stream(config, _STEP), t)


def first_state(algorithm: Algorithm, config: RunConfig, data: PyTree) -> PyTree:
    state = algorithm.init(config, data, start_key(config))
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)  # no weak types


def _all_finite(tree: PyTree) -> jax.Array:
    floats = [leaf for leaf in jax.tree.leaves(tree) if jnp.issubdtype(leaf.dtype, jnp.inexact)]
    return jnp.array([jnp.isfinite(leaf).all() for leaf in floats], bool).all()


class Facts(NamedTuple):
    """What tracing tells of a group's runs."""

    sums: dict[str, Tally]  # the shapes of one run's step metrics
    scores: frozenset[str]  # the names of what an evaluation gives
    reads_rounds: bool  # if so, a run is not the beginning of a longer one


@functools.lru_cache(maxsize=8)  # the next sweep of an algorithm reuses its traces
def _of_one_run(algorithm: Algorithm) -> tuple[Any, Any, Any]:
    """Its start, step and evaluation. As jits they keep their traces for other chunk sizes and the shape queries."""

    @jax.jit
    def step(config: RunConfig, data: PyTree, state: PyTree, t: jax.Array) -> tuple[PyTree, dict[str, Tally]]:
        state, metrics = algorithm.step(config, data, state, round_key(config, t), t)
        return state, tallies(metrics)

    @jax.jit
    def evaluate(config: RunConfig, data: PyTree, state: PyTree) -> Metrics:
        return dict(algorithm.evaluate(config, data, state, evaluation_key(config)))

    return jax.jit(functools.partial(first_state, algorithm)), step, evaluate


def facts(algorithm: Algorithm, config: RunConfig, data: PyTree) -> Facts:
    start, step, evaluate = _of_one_run(algorithm)

    def whole(rounds: int, config: RunConfig, data: PyTree, t: jax.Array) -> PyTree:
        config = dataclasses.replace(config, rounds=rounds)
        state = start(config, data)
        return state, step(config, data, state, t), evaluate(config, data, state)

    config = as_arrays(config)
    program, (_, (_, sums), scores) = jax.make_jaxpr(whole, return_shape=True)(config.rounds, config, data, np.int32(0))
    return Facts(sums, frozenset(scores), dce_jaxpr(program.jaxpr, [True] * len(program.out_avals))[1][0])


@functools.lru_cache(maxsize=8)
def programs(algorithm: Algorithm) -> Programs:
    """Wrap an algorithm's functions for the engine. Key = fold(seed, stream, t), whatever else is in the chunk."""
    start_run, step, evaluate = _of_one_run(algorithm)

    @jax.jit
    def advance_run(
        config: RunConfig, data: PyTree, state: PyTree, sums: PyTree, first: jax.Array, last: jax.Array
    ) -> tuple[PyTree, PyTree, PyTree]:
        def goes_on(carry: tuple[jax.Array, PyTree, PyTree]) -> jax.Array:
            # Under vmap, a test of each run's own would put a select on its whole state in every round.
            return (carry[0] < last) & (is_wide(config) or _all_finite(carry[2]))

        def one_round(carry: tuple[jax.Array, PyTree, PyTree]) -> tuple[jax.Array, PyTree, PyTree]:
            t, state, so_far = carry
            state, sums = step(config, data, state, t)
            return t + 1, state, {name: so_far[name] + sums[name] for name in so_far}

        _, state, sums = jax.lax.while_loop(goes_on, one_round, (first, state, sums))
        healthy = _all_finite((algorithm.watched(config, state), sums))
        for name, ceiling in algorithm.ceilings.items():
            healthy &= ~(sums[name].point() > ceiling)
        return state, {**sums, **evaluate(config, data, state)}, healthy

    def start(configs: RunConfig, data: PyTree, per_seed: int = 1) -> PyTree:
        return _map_runs(lambda config: start_run(config, data), per_seed, configs)

    def advance(
        configs: RunConfig,
        data: PyTree,
        states: PyTree,
        sums: PyTree,
        first: jax.Array,
        last: jax.Array,
        per_seed: int = 1,
    ) -> PyTree:
        return _map_runs(
            lambda config, *own: advance_run(config, data, *own, first, last), per_seed, configs, states, sums
        )

    return Programs(
        jax.jit(start, static_argnames="per_seed"), jax.jit(advance, static_argnames="per_seed", donate_argnums=2)
    )


def _map_runs(function: Callable[..., PyTree], per_seed: int, configs: RunConfig, *others: PyTree) -> PyTree:
    """Apply `function` to each run. Each `per_seed` neighbours have one seed.

    The vmap over those neighbours leaves the seed out. Whatever depends on the keys alone, such as a channel's noise,
    is therefore computed once for all of them.
    """
    if per_seed == 1:
        return map_over(configs, lambda run: function(*run), (configs, *others))

    def of_one_seed(configs: PyTree, *others: PyTree) -> PyTree:
        seed = configs.seed[0]
        return jax.vmap(lambda config, *rest: function(dataclasses.replace(config, seed=seed), *rest))(configs, *others)

    blocks = jax.tree.map(
        lambda leaf: leaf.reshape(len(leaf) // per_seed, per_seed, *leaf.shape[1:]), (configs, *others)
    )
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), jax.vmap(of_one_seed)(*blocks))
