"""One round of coherence-aware federated learning, for any losses and any downlink."""

from typing import Any

import jax

from fl_jax.broadcast import Downlink
from fl_jax.config import FLConfig
from fl_jax.learning import fleet
from fl_jax.learning.filling import fill_rule
from fl_jax.learning.sending import SENDERS
from fl_jax.learning.server import server_step
from fl_jax.local import Problem, local_sgd
from fl_jax.state import DeviceRecord, RoundRecord, State


def train_round(
    config: FLConfig, problem: Problem, downlink: Downlink, state: State, key: jax.Array, t: jax.Array
) -> tuple[State, RoundRecord]:
    """theta(t) -> theta(t+1). Under jit, the parts of the record that are not used are never computed."""
    sender, fill, fleet_size = SENDERS[config.send], fill_rule(config.fill), len(problem.sizes)
    schedule_keys, channel_keys, batch_keys = jax.random.split(key, (3, fleet_size))

    # The server picks K devices and broadcasts (Section III, Eq 8).
    broadcast = downlink(sender.message(config, state.theta, state.previous, t), schedule_keys[0])
    weights = problem.sizes[broadcast.devices] / problem.sizes[broadcast.devices].sum()  # B_k / B

    def on_device(k: jax.Array, memory: fleet.Memory) -> tuple[jax.Array, fleet.Memory, Any]:
        heard = broadcast.hear(k, channel_keys[k])  # Eq 4, 9
        heard, copy = sender.read(config, heard, memory.copy, t)
        start = fill(heard, memory.local)  # Eq 16, 17
        end, loss, drift = local_sgd(config, problem, k, start, batch_keys[k], state.theta)  # Eq 2
        return end - start, fleet.Memory(end, copy), DeviceRecord.of(state.theta, heard, start, loss, drift)

    # The updates return over a perfect uplink (Eq 3).
    update, memory, records = fleet.weighted_sum(
        config, on_device, broadcast.devices, weights, state.memory, fleet_size, like=state.theta
    )
    theta, moments = server_step(config, state.theta, update, state.moments)

    record = RoundRecord(broadcast.devices, weights, broadcast.slots, broadcast.overhead, records)
    return State(theta, state.theta, moments, memory), record
