"""The compiled steps of a live run. They are the simulator's own functions, with its keys, cut where the links are."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from crews_jax.algorithm import Keys, server_step
from crews_jax.config import CrewsConfig
from crews_jax.data.batches import draw_batch, views
from crews_jax.data.views import Samples, Views
from crews_jax.learning.edge import Receiver, slopes_of
from crews_jax.learning.optimizers import Learner
from crews_jax.network.arrivals import Arrivals
from crews_jax.state import State
from crews_jax.system import System, networks_of
from crews_jax.training import CREWS
from sweep_jax import Mean, identity
from sweep_jax.engine import compiler
from sweep_jax.engine.segment import round_key
from sweep_jax.parts.scope import States
from sweep_jax.precision import products_in
from sweep_jax.tallies import Tally, tallies
from sweep_jax.types import Array, PyTree

_ROUND = jax.ShapeDtypeStruct((), np.int32)


def _compiled(function: Callable[..., Any], config: CrewsConfig, *like: PyTree) -> Callable[..., Any]:
    """`function(config, ...)` with the config bound. Its numbers stay arguments, so they round as in a sweep."""
    numbers, structure = jax.tree.flatten(jax.device_put(identity.as_arrays(config)))

    def bound(numbers: list[jax.Array], *arguments: PyTree) -> PyTree:
        with products_in(config.precision):
            return function(jax.tree.unflatten(structure, numbers), *arguments)

    options = compiler.options_for(jax.default_backend(), CREWS.cpu_options, compiler.Goals(fills_cores=True))
    program = compiler.compile_with(jax.jit(bound).lower(numbers, *like), *options)
    return lambda *arguments: program(numbers, *arguments)


def _in_round(config: CrewsConfig, data: Views, t: jax.Array, parts: States | None = None) -> tuple[System, Keys]:
    key = round_key(config, t)
    return System.of(config).at(parts or {}, t=t, key=key, receivers=data.receivers), Keys.of(key)


def shapes(config: CrewsConfig, data: Views) -> tuple[Learner, jax.ShapeDtypeStruct]:
    """One receiver's encoder with its optimiser, and its z in a round."""

    def one() -> tuple[Learner, jax.Array]:
        system = _in_round(config, data, jnp.zeros((), int))[0]
        networks = system.networks(data)
        x = jnp.zeros((config.batch_size, *data.view_shape))
        params = networks.encoder.init(jax.random.key(0), x[:1], **networks.at_rest).get("params", {})
        return system.learning.new_learner(params), networks.encode(params, x)

    return jax.eval_shape(one)


class EdgePrograms(NamedTuple):
    encode: Callable[[PyTree, np.int32], jax.Array]  # (params, t) -> z
    step: Callable[[Learner, np.int32, PyTree], Learner]  # (encoder, t, gradient) -> encoder
    encoder: Learner  # the shapes of what the server sends
    gradient: PyTree
    at_rest: Callable[[PyTree, np.ndarray], jax.Array]  # (params, held-out views) -> z


def for_edge(config: CrewsConfig, data: Views, k: int) -> EdgePrograms:
    """`data` holds the views of receiver k alone."""

    def at_work(config: CrewsConfig, samples: Samples, t: jax.Array) -> Receiver:
        system, keys = _in_round(config, data, t)
        rows = draw_batch(samples, config.batch_size, jnp.ones(1, bool), keys.batch).rows
        return Receiver(system.learning, system.networks(data), views(samples, jnp.int32(0), rows), keys.encoder, k)

    def encode(config: CrewsConfig, samples: Samples, params: PyTree, t: jax.Array) -> jax.Array:
        return at_work(config, samples, t).forward(params)[0]

    def step(config: CrewsConfig, samples: Samples, encoder: Learner, t: jax.Array, gradient: PyTree) -> Learner:
        return at_work(config, samples, t).step(encoder, *gradient)

    samples, (encoder, z) = jax.device_put(data.train), shapes(config, data)
    gradient = (z, jax.ShapeDtypeStruct(z.shape[:1], z.dtype)), jax.ShapeDtypeStruct((), z.dtype)
    forward = _compiled(encode, config, samples, encoder.params, _ROUND)
    backward = _compiled(step, config, samples, encoder, _ROUND, gradient)
    at_rest = compiler.jit_networks(networks_of(config, data).encode)
    return EdgePrograms(lambda *a: forward(samples, *a), lambda *a: backward(samples, *a), encoder, gradient, at_rest)


class Outcome(NamedTuple):
    """What leaves the server's step."""

    receivers: Array  # S_t
    slopes: PyTree
    eta_theta: Array
    sums: dict[str, Tally]


class ServerPrograms(NamedTuple):
    step: Callable[..., tuple[State, Outcome]]  # (state without its encoders, z, arrival times, t)
    align: Callable[..., tuple[State, dict[str, Tally]]]  # (state, t)


def for_server(config: CrewsConfig, data: Views, state: State) -> ServerPrograms:
    """Of the samples, these read only the labels and which views exist."""

    def step(config: CrewsConfig, state: State, z: jax.Array, arrival: jax.Array, t: jax.Array) -> PyTree:
        system, keys = _in_round(config, data, t, state.parts)
        eta_phi, eta_theta = system.learning.rates(t)
        arrivals = Arrivals(arrival <= config.window, jnp.argsort(arrival))
        batch = system.batch(data, arrivals.present, keys.thinning, keys.batch)
        z = jnp.where(jnp.expand_dims(batch.receivers, range(1, z.ndim)), z, 0)
        state, z_gradient, record = server_step(system, data, state, arrivals, batch, z, eta_phi, keys.replay)
        sums = tallies({"train_loss": Mean(record.nominal_loss, batch.receivers.any()), **system.scope.metrics})
        outcome = Outcome(batch.receivers, slopes_of(z_gradient, batch), jnp.asarray(eta_theta, z.dtype), sums)
        return state._replace(parts=system.scope.states), outcome

    def aligned(config: CrewsConfig, state: State, t: jax.Array) -> PyTree:
        system, params = _in_round(config, data, t, state.parts)[0], state.encoders.params
        if system.method.aligns:
            params = system.align(params, state.participation, t)
        state = state._replace(encoders=state.encoders._replace(params=params), parts=system.scope.states)
        return state, tallies(system.scope.metrics)

    z = shapes(config, data)[1]
    inputs = np.zeros((data.receivers, *z.shape), z.dtype), np.zeros(data.receivers, np.float32), _ROUND
    return ServerPrograms(
        _compiled(step, config, state._replace(encoders=Learner(None, None)), *inputs),
        _compiled(aligned, config, state, _ROUND),
    )
