"""Several hosts under `jax.distributed`. Runs are independent, so hosts share only the folder and a few barriers."""

from collections.abc import Sequence
from typing import TypeVar

import jax

T = TypeVar("T")

_WAIT_MS = 20 * 24 * 3600 * 1000  # a host that dies is noticed by its heartbeat, not by this


def is_first() -> bool:
    return jax.process_index() == 0


def share(items: Sequence[T]) -> list[T]:
    """This host's part of the work."""
    return list(items[jax.process_index() :: jax.process_count()])


def barrier(name: str) -> None:
    """Wait for every host. It goes through the coordination service, since a device collective would time out."""
    if jax.process_count() > 1:
        from orbax.checkpoint import multihost

        multihost.get_barrier_sync_fn()(key=name, timeout_ms=_WAIT_MS)
