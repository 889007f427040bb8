"""Where chunks run, and how much memory they may take."""

import os
from pathlib import Path
from typing import Any

import jax
import psutil

GIB = 2**30


def workers() -> list[Any]:
    """One entry for each chunk that can run at once: a local device, or on a CPU, a core.

    Several threads can run one executable on one CPU device at the same time. So all cores are used with one compile,
    and with no change to JAX's global device count.
    """
    local = jax.local_devices()
    if local[0].platform != "cpu" or len(local) > 1:
        return list(local)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return [local[0]] * (cores or 1)


def default_budget() -> int:
    """Bytes for data and chunks: most of one accelerator's free memory, or of the host's."""
    stats = jax.local_devices()[0].memory_stats()
    if stats and "bytes_limit" in stats:
        return int(0.9 * (stats["bytes_limit"] - stats["bytes_in_use"]))
    free = psutil.virtual_memory().available
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.exists() and (limit := container_limit.read_text().strip()).isdigit():
        free = min(free, int(limit))
    return int(0.8 * free)


def tree_bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def format_bytes(count: float) -> str:
    return f"{count / GIB:.2f} GiB" if count >= GIB / 10 else f"{count / 2**20:.3g} MiB"
