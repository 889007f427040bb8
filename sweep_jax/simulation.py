"""A whole run as a pure function, for `jit`, `vmap` and `grad`."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from sweep_jax import no_effect, user_parts
from sweep_jax.algorithm import Algorithm
from sweep_jax.discrete import Curves, without_silent_zeros
from sweep_jax.engine import segment
from sweep_jax.engine.plan import evaluation_rounds
from sweep_jax.engine.versions import blaming
from sweep_jax.errors import InputError, warn
from sweep_jax.kernels.loops import scan_within
from sweep_jax.settings import RunConfig, Setting, effective, ignored_settings, validated
from sweep_jax.tallies import Tally, tallies
from sweep_jax.types import PyTree, Value

C = TypeVar("C", bound=RunConfig)

_SHAPE_THE_CURVES = ("rounds", "eval_every")


def simulate(algorithm: Algorithm, config: RunConfig, data: PyTree = None) -> Curves:
    """Train one run, and return the curves that `sweep` would give for it, each with a value for each evaluation.

    The config's numbers and those of its parts may be tracers, and so may whatever a part closes over. A gradient
    needs memory for some dozens of the run's states, however many rounds and local steps there are.

    Args:
        algorithm: What to train.
        config: One run. Put tracers in with `dataclasses.replace`.
        data: Data to use in place of what `algorithm.load` would read.

    Raises:
        InputError: A setting cannot be used, or a gradient would be 0 only because of rounding or a discrete choice.

    Examples:
        >>> import dataclasses, jax
        >>> from fl_jax import FL, FLConfig
        >>> from sweep_jax import simulate
        >>> def final_loss(snr_db):
        ...     config = dataclasses.replace(FLConfig(clients=4, rounds=5, metrics="loss"), snr_db=snr_db)
        ...     return simulate(FL, config)["test_loss"][-1]
        >>> bool(jax.grad(final_loss)(0.0) < 0)
        True
    """
    if not isinstance(config, algorithm.config):
        raise InputError(f"{algorithm.name} takes a {algorithm.config.__name__}, not a {type(config).__name__}.")
    if config.target_accuracy is not None:
        raise InputError("target_accuracy cannot end a simulated run, whose curves have a fixed length. Leave it out.")
    with jax.enable_x64(algorithm.float64 or jax.enable_x64.value):
        config, data, arrays = _prepared(algorithm, user_parts.with_files_loaded(config), data)
        # Tracing finds every tracer that the run depends on, wherever it is held, and leaves it as a constant.
        program, shapes = jax.make_jaxpr(functools.partial(_run, algorithm, config), return_shape=True)(data)
        named = {id(leaf): name for name, value in arrays.items() for leaf in jax.tree.leaves(value)}
        inputs = [*program.consts, *jax.tree.leaves(data)]
        names = [named.get(id(each), "an array that a part or the data holds") for each in inputs]

        @jax.jit
        def run(inputs: Sequence[jax.Array]) -> Curves:
            count = len(program.consts)
            results = jax.core.eval_jaxpr(program.jaxpr, inputs[:count], *inputs[count:])
            return jax.tree.unflatten(jax.tree.structure(shapes), results)

        return _finished(algorithm, config, data, without_silent_zeros(run, names)(inputs))


def _prepared(algorithm: Algorithm, config: C, data: PyTree) -> tuple[C, PyTree, dict[str, Value]]:
    """The completed config, its data, and its settings that hold JAX's arrays. The checks see stand-ins for those."""
    settings = user_parts.all_settings([config])
    values = {name: getattr(config, name) for name in settings if "." not in name} | user_parts.part_values(config)
    arrays = {name: value for name, value in values.items() if settings[name].kind is not str and _holds_arrays(value)}
    for name in [name for name in arrays if not settings[name].is_leaf or name in _SHAPE_THE_CURVES]:
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arrays.pop(name))):
            raise InputError(f"{name} decides the program's shapes or its data, so it cannot be traced.")
        config = _with_values(config, {name: np.asarray(values[name]).tolist()})
    stand_ins = {name: _stand_in(settings[name], each) for name, each in arrays.items()}
    with jax.core.eval_context():
        typed = validated(_with_values(config, stand_ins))
        data = algorithm.load(effective(typed)) if data is None and algorithm.load else data
        given, typed = typed, validated(algorithm.complete(typed, data)) if algorithm.complete else typed
        idle = no_effect.without_effect([typed], no_effect.changed_settings([typed]) | arrays.keys())[0]
        warn(*idle, *getattr(data, "warnings", ()))
    checked = effective(typed)
    for name in user_parts.own_objects(checked).keys() & algorithm.trials.keys():
        with blaming(name, checked, algorithm.packages):
            jax.eval_shape(functools.partial(algorithm.trials[name], checked), data)
    if algorithm.check:
        with jax.core.eval_context():
            algorithm.check(checked, data)
    config = _with_values(given, arrays)
    config = algorithm.complete(config, data) if algorithm.complete else config
    return _with_values(config, {name: getattr(checked, name) for name in ignored_settings(typed)}), data, arrays


def _holds_arrays(value: Value) -> bool:
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value))


def _stand_in(field: Setting, value: Value) -> Value:
    """The value if it is known, and else any that the setting allows."""
    if field.is_tuple and (isinstance(value, tuple | list) or jnp.ndim(value)):
        each = dataclasses.replace(field, is_tuple=False, default=field.default[0] if field.default else None)
        return tuple(_stand_in(each, item) for item in value)
    if jnp.ndim(value):
        raise field.refuse(f"an array of shape {jnp.shape(value)}", "must be one number; use jax.vmap for several")
    known = value.to_concrete_value() if isinstance(value, jax.core.Tracer) else value
    if known is not None:
        return np.asarray(known)[()]
    least, most = field.at_least or field.above or 0, field.at_most or field.below
    return field.default if isinstance(field.default, int | float) else field.kind((least + (most or least + 2)) / 2)


def _with_values(config: C, values: dict[str, Value]) -> C:
    """As `user_parts.with_values`, which would refuse a tracer."""
    for name, value in values.items():
        slot, _, attribute = name.partition(".")
        value = dataclasses.replace(getattr(config, slot), **{attribute: value}) if attribute else value
        config = dataclasses.replace(config, **{slot: value})
    return config


def _run(algorithm: Algorithm, config: RunConfig, data: PyTree) -> Curves:
    config = jax.tree.map(
        lambda leaf: leaf if isinstance(leaf, int) else jnp.asarray(leaf, jnp.result_type(leaf)), config
    )
    evaluate = jax.jit(lambda state: algorithm.evaluate(config, data, state, segment.evaluation_key(config)))
    first, ends = segment.first_state(algorithm, config, data), evaluation_rounds(config)
    blank = jax.tree.map(jnp.zeros_like, evaluate.eval_shape(first))

    def one_round(state: PyTree, t: jax.Array) -> tuple[PyTree, PyTree]:
        state, metrics = algorithm.step(config, data, state, segment.round_key(config, t), t)
        is_due = ((t + 1) % config.eval_every == 0) | (t + 1 == config.rounds)
        return state, (tallies(metrics), jax.lax.cond(is_due, evaluate, lambda _: blank, state))

    rounds, scores = scan_within(config.rounds, config.rounds, one_round, first)[1]
    curves = {name: _curve(each, ends) for name, each in rounds.items()}
    return curves | {name: rows[ends - 1 if rows.ndim == 1 else -1].astype(float) for name, rows in scores.items()}


def _curve(rounds: Tally, ends: np.ndarray) -> jax.Array:
    """From a tally for each round to a point for each evaluation."""
    if rounds.kind == "Mean":
        segments = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
        return jnp.asarray(Tally(jax.ops.segment_sum(rounds.pair, segments, len(ends))).point())
    return jnp.asarray(jax.lax.associative_scan(Tally.__add__, rounds).point())[ends - 1]


def _finished(algorithm: Algorithm, config: RunConfig, data: PyTree, curves: Curves) -> Curves:
    if algorithm.finish is None:
        return curves
    is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((curves, config)))
    results = algorithm.finish(
        config, data, {name: each if is_traced else np.array(each, float) for name, each in curves.items()}
    )
    return {
        name: jnp.asarray(each)
        for name, each in results.items()
        if jnp.issubdtype(getattr(each, "dtype", type(each)), jnp.number)
    }
