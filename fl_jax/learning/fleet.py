"""What devices keep between rounds, and the visit to each of a round's devices."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from sweep_jax.layout import is_wide


class Memory(NamedTuple):
    """For one device, vectors (d,). For the fleet, a row for each of the last devices that need one, or None."""

    local: Any  # the last local model, theta_{k,tau+1}
    copy: Any  # the running copy of the global model, when differences are sent


def initial_memory(theta: jax.Array, local_rows: int, copy_rows: int) -> Memory:
    """Every device knows theta(0), from a shared seed."""
    return Memory(*(jnp.tile(theta, (rows, 1)) if rows else None for rows in (local_rows, copy_rows)))


def weighted_sum(
    config: Any,
    on_device: Callable[[jax.Array, Memory], tuple[jax.Array, Memory, Any]],
    devices: jax.Array,
    weights: jax.Array,
    memory: Memory,
    fleet_size: int,
    like: jax.Array,
) -> tuple[jax.Array, Memory, Any]:
    """Call `on_device(device, its memory) -> (update, new memory, record)` for each of `devices`, (K,).

    Returns the weighted sum of the updates, in the shape of `like`, the fleet's new memory, and the stacked records.
    The serial layout holds one device's model at a time. What a device without memory is handed means nothing.
    """

    def recall(memory: Memory, device: jax.Array) -> Memory:
        return Memory(
            *(
                jnp.zeros_like(like) if rows is None else rows[jnp.maximum(device - fleet_size + len(rows), 0)]
                for rows in memory
            )
        )

    def store(memory: Memory, device: jax.Array, kept: Memory) -> Memory:
        def write(rows: jax.Array, new: jax.Array) -> jax.Array:
            return rows.at[device - fleet_size + len(rows)].set(new, mode="drop", wrap_negative_indices=False)

        return Memory(*(None if rows is None else write(rows, new) for rows, new in zip(memory, kept, strict=True)))

    if is_wide(config):
        updates, kept, records = jax.vmap(lambda device: on_device(device, recall(memory, device)))(devices)
        return jnp.matmul(weights, updates, precision="highest"), store(memory, devices, kept), records

    def visit(carry: tuple[jax.Array, Memory], turn: tuple[jax.Array, jax.Array]) -> tuple[Any, Any]:
        (total, memory), (device, weight) = carry, turn
        update, kept, record = on_device(device, recall(memory, device))
        return (total + weight * update, store(memory, device, kept)), record

    (total, memory), records = jax.lax.scan(visit, (jnp.zeros_like(like), memory), (devices, weights))
    return total, memory, records
