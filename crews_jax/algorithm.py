"""Algorithm 1 of "CREWS: Collaborative Robust Edge WiFi Sensing with Asynchronous and Incomplete Observations"."""

from typing import NamedTuple

import jax

from crews_jax.config import CrewsConfig
from crews_jax.data.views import Views
from crews_jax.learning import recovery, replay
from crews_jax.learning.alignment import align
from crews_jax.learning.batches import Batch, draw_batch
from crews_jax.learning.edge import Edge
from crews_jax.learning.objectives import optional_loss
from crews_jax.learning.optimizers import descend, rates
from crews_jax.methods import METHODS, networks_of
from crews_jax.network.availability import Arrivals, arrive
from crews_jax.state import Round, State
from sweep_jax.parts.scope import Scope
from sweep_jax.schedules import SCHEDULES
from sweep_jax.types import PyTree, Scalar


class Keys(NamedTuple):
    """A round's key, split five ways."""

    arrival: jax.Array
    thinning: jax.Array
    batch: jax.Array
    encoder: jax.Array
    replay: jax.Array

    @classmethod
    def of(cls, key: jax.Array) -> "Keys":
        return cls(*jax.random.split(key, len(cls._fields)))


def train_round(config: CrewsConfig, data: Views, state: State, key: jax.Array, t: jax.Array) -> tuple[State, Round]:
    """Round t = 0, 1, ... of every method. The comments give the line numbers of the paper's listing."""
    method, keys, parts = METHODS.of(config), Keys.of(key), Scope(config, state.parts, key, t=t)
    eta_phi, eta_theta = rates(config, parts.call(SCHEDULES, t / config.rounds))

    arrivals = arrive(parts, config, data, keys.arrival, t)  # 2
    batch = draw_batch(data.train, config.batch_size, method.thin(config, arrivals.present, keys.thinning), keys.batch)
    edge = Edge(config, networks_of(config, data), data.train, batch, keys.encoder)
    z = edge.encode(state.encoders)  # 3-4
    state, z_gradient, record = server_step(config, data, state, arrivals, batch, z, eta_phi, keys.replay, parts)
    encoders = unaligned = recovery.restored(data, t, edge.update(state.encoders, z_gradient, eta_theta), state.saved)
    if method.aligns:
        encoders = encoders._replace(params=align(config, encoders.params, t, state.participation, parts))  # 15-17

    state = state._replace(encoders=encoders, parts=parts.states, saved=recovery.saved(data, t, encoders, state.saved))
    return state, record._replace(unaligned=unaligned.params, metrics=parts.metrics)


def server_step(
    config: CrewsConfig,
    data: Views,
    state: State,
    arrivals: Arrivals,
    batch: Batch,
    z: jax.Array,
    eta_phi: Scalar,
    key: jax.Array,
    parts: Scope,
) -> tuple[State, jax.Array, Round]:
    """Lines 4-14 at the server, from z (receiver, sample, ...). Also returns the gradient with respect to z."""
    method, networks = METHODS.of(config), networks_of(config, data)
    participation = state.participation.after(batch.receivers)  # 4
    cache = drawn = None
    if state.cache is not None:
        cache = replay.remember(state.cache, z, batch, config.cache_depth)  # 4
        drawn = replay.draw(config, participation, cache, batch, key, parts)  # 7-12

    def total_loss(phi: PyTree, z: jax.Array) -> tuple[jax.Array, jax.Array]:
        total = nominal = method.nominal_loss(networks, phi, z, batch, arrivals.order)  # 6
        if cache is not None and drawn is not None:  # the cache is a constant here, so replay trains only phi
            replayed = replay.replay_loss(networks, phi, cache, drawn.replayed, batch.label, config.cache_depth)
            total += drawn.weight * replayed  # 13
        return total + optional_loss(config, networks, phi, z, batch, participation.counts), nominal

    (phi_gradient, z_gradient), nominal = jax.grad(total_loss, (0, 1), has_aux=True)(state.server.params, z)  # 14
    server = descend(config, eta_phi, state.server, phi_gradient, batch.receivers.any())
    state = state._replace(server=server, participation=participation, cache=cache)
    return state, z_gradient, Round(arrivals, batch, drawn, nominal, phi_gradient, None)
