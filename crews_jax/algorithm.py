"""Algorithm 1 of "CREWS: Collaborative Robust Edge WiFi Sensing with Asynchronous and Incomplete Observations"."""

import jax

from crews_jax.config import CrewsConfig
from crews_jax.data.views import Views
from crews_jax.learning import replay
from crews_jax.learning.alignment import align
from crews_jax.learning.batches import draw_batch
from crews_jax.learning.edge import Edge
from crews_jax.learning.objectives import optional_loss
from crews_jax.learning.optimizers import descend, rates
from crews_jax.methods import METHODS, networks_of
from crews_jax.network.availability import arrive
from crews_jax.state import Round, State
from sweep_jax.parts.scope import Scope
from sweep_jax.schedules import SCHEDULES
from sweep_jax.types import PyTree


def train_round(config: CrewsConfig, data: Views, state: State, key: jax.Array, t: jax.Array) -> tuple[State, Round]:
    """Round t = 0, 1, ... of every method. The comments give the line numbers of the paper's listing."""
    method, networks, parts = METHODS.of(config), networks_of(config, data), Scope(config, state.parts, key, t=t)
    eta_phi, eta_theta = rates(config, parts.call(SCHEDULES, t / config.rounds))
    arrival_key, thinning_key, batch_key, encoder_key, replay_key = jax.random.split(key, 5)

    arrivals = arrive(parts, config, data, arrival_key, t)  # 2
    batch = draw_batch(data.train, config.batch_size, method.thin(config, arrivals.present, thinning_key), batch_key)
    edge = Edge(config, networks, data.train, batch, encoder_key)
    z = edge.encode(state.encoders)  # 3-4
    participation = state.participation.after(batch.receivers)  # 4
    cache = drawn = None
    if state.cache is not None:
        cache = replay.remember(state.cache, z, batch, config.cache_depth)  # 4
        drawn = replay.draw(config, participation, cache, batch, replay_key, parts)  # 7-12

    def total_loss(phi: PyTree, z: jax.Array) -> tuple[jax.Array, jax.Array]:
        total = nominal = method.nominal_loss(networks, phi, z, batch, arrivals.order)  # 6
        if cache is not None and drawn is not None:  # the cache is a constant here, so replay trains only phi
            replayed = replay.replay_loss(networks, phi, cache, drawn.replayed, batch.label, config.cache_depth)
            total += drawn.weight * replayed  # 13
        return total + optional_loss(config, networks, phi, z, batch, participation.counts), nominal

    (phi_gradient, z_gradient), nominal = jax.grad(total_loss, (0, 1), has_aux=True)(state.server.params, z)  # 14
    server = descend(config, eta_phi, state.server, phi_gradient, batch.receivers.any())
    encoders = unaligned = edge.update(state.encoders, z_gradient, eta_theta)
    if method.aligns:
        encoders = encoders._replace(params=align(config, encoders.params, t, participation, parts))  # 15-17

    record = Round(arrivals, batch, drawn, nominal, phi_gradient, unaligned.params, parts.metrics)
    return State(encoders, server, participation, cache, parts.states), record
