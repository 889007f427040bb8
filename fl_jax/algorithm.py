"""One round of coherence-aware federated learning, for any losses and any downlink."""

import jax

from fl_jax.broadcast import Downlink
from fl_jax.config import FLConfig
from fl_jax.learning import fleet
from fl_jax.learning.aggregation import AGGREGATIONS
from fl_jax.learning.clients import CLIENTS
from fl_jax.learning.filling import FILLS
from fl_jax.learning.sending import SENDERS
from fl_jax.learning.server import server_step
from fl_jax.local import LocalWork, Problem
from fl_jax.state import DeviceRecord, RoundRecord, State
from sweep_jax.parts.scope import Scope, joined, pooled
from sweep_jax.parts.slots import call
from sweep_jax.schedules import SCHEDULES
from sweep_jax.types import PyTree


def train_round(
    config: FLConfig, problem: Problem, downlink: Downlink, state: State, key: jax.Array, t: jax.Array
) -> tuple[State, RoundRecord]:
    """theta(t) -> theta(t+1). Under jit, the parts of the record that are not used are never computed."""
    server, sender, fleet_size = Scope(config, state.parts, key, t=t), SENDERS.of(config), len(problem.sizes)
    schedule_keys, channel_keys, batch_keys = jax.random.split(key, (3, fleet_size))
    rate = config.learning_rate * server.call(SCHEDULES, t / config.rounds)

    # The server picks K devices and broadcasts (Section III, Eq 8).
    broadcast = downlink(call(sender.message, state.theta, state.previous, t, config=config), schedule_keys[0])
    weights = problem.sizes[broadcast.devices] / problem.sizes[broadcast.devices].sum().clip(1e-30)  # B_k / B

    def on_device(k: jax.Array, memory: fleet.Memory) -> tuple[jax.Array, fleet.Memory, PyTree]:
        device = Scope(config, memory.parts, batch_keys[k], t=t, device=k)
        local = LocalWork(problem, k, batch_keys[k], rate, state.theta)
        heard = broadcast.hear(k, channel_keys[k])  # Eq 4, 9
        heard, copy = call(sender.read, heard, memory.copy, t, config=config)
        start = device.call(FILLS, heard, memory.local)  # Eq 16, 17
        end, loss, drift = local.finished(start, device.call(CLIENTS, start, local))  # Eq 2
        record = DeviceRecord.of(state.theta, heard, start, loss, drift)
        return end - start, fleet.Memory(end, copy, device.states), (record, device.metrics)

    # The updates return over a perfect uplink (Eq 3).
    visited = fleet.visit(config, on_device, broadcast.devices, weights, state.memory, fleet_size, like=state.theta)
    update = server.call(AGGREGATIONS, visited.updates, visited.weights)
    theta, moments = server_step(config, state.theta, update, state.moments)

    records, of_devices = visited.records
    metrics = joined(server.metrics, pooled(of_devices, weights))
    record = RoundRecord(broadcast.devices, weights, broadcast.slots, broadcast.overhead, records, metrics)
    return State(theta, state.theta, moments, visited.memory, server.states), record
