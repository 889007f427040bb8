"""The last state of an ended run, from which a longer one goes on. Losing one costs time, and never a result."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from sweep_jax.store import files, leaves
from sweep_jax.store.checkpoint import Snapshot
from sweep_jax.types import PyTree


class Kept(NamedTuple):
    path: Path
    round: int
    size: int  # bytes


def size_of(end: Snapshot) -> int:
    return sum(array.nbytes for array in _arrays(end).values())


def save(path: Path, end: Snapshot) -> None:
    """`end` is of one run, so its arrays have no axis of runs."""
    path.parent.mkdir(exist_ok=True)
    files.write_arrays(path, _arrays(end))


def _arrays(end: Snapshot) -> dict[str, np.ndarray]:
    kinds = {"state": leaves.by_path(end.states), "curves": end.curves, "sums": end.sums}
    named = {f"{kind}/{name}": np.asarray(each) for kind, arrays in kinds.items() for name, each in arrays.items()}
    return named | {"segments": np.array(end.segments), "round": np.array(end.round)}


def read(path: Path) -> Snapshot:
    """One run, with its state's arrays by their paths."""
    arrays = files.read_arrays(path)[0]
    states, curves, sums = (
        {name.removeprefix(kind): each for name, each in arrays.items() if name.startswith(kind)}
        for kind in ("state/", "curves/", "sums/")
    )
    return Snapshot(int(arrays["segments"]), states, curves, np.array(True), int(arrays["round"]), sums)


def restore(paths: Sequence[Path], like: PyTree) -> Snapshot:
    """Stack runs that ended at the same round. Their states get the structure of `like`."""
    ends = [read(path) for path in paths]
    ends = [
        end._replace(states=leaves.tree_like(like, end.states, path)) for end, path in zip(ends, paths, strict=True)
    ]
    stacked = jax.tree.map(lambda *each: np.stack(each), *ends)
    return stacked._replace(segments=ends[0].segments, round=ends[0].round)
