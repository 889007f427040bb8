"""Several hosts under `jax.distributed`. Runs are independent, so hosts share only the folder and a few barriers."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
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


@contextlib.contextmanager
def stopping_together(name: str) -> Iterator[Callable[[], bool]]:
    """Leave when every host has, and interrupt all if one is. Yields a function that tells whether one has been.

    Host 0 runs the coordination service, whose end would abort the others before they had saved their chunks.
    """
    if jax.process_count() == 1:
        yield lambda: False
        return
    from orbax.checkpoint import multihost

    service, folder = multihost.get_jax_distributed_client(), f"interrupted/{name}/"

    def is_interrupted() -> bool:
        return bool(service.key_value_dir_get(folder))

    try:
        yield is_interrupted
    except KeyboardInterrupt:
        service.key_value_set(f"{folder}{jax.process_index()}", "yes")
        barrier("trained")
        raise
    barrier("trained")
    if is_interrupted():
        raise KeyboardInterrupt
