"""Cutting runs into the chunks that one compiled call trains."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from typing import TypeVar

from sweep_jax.engine.groups import Group, Shape
from sweep_jax.store.listing import Run

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Chunk:
    """Runs of one group that are evaluated at the same rounds and have come equally far."""

    group: Group
    slots: Sequence[Run]  # one for each row of the compiled program; runs are repeated to fill them
    shape: Shape

    @functools.cached_property
    def rows(self) -> dict[str, int]:
        """A row of each run, by its id."""
        return {run.id: row for row, run in enumerate(self.slots)}

    @property
    def runs(self) -> list[Run]:
        return [self.slots[row] for row in self.rows.values()]


def _in_full_blocks(items: Sequence[T], size: int) -> list[list[T]]:
    """The last block is filled with its last item."""
    return [[items[min(at + i, len(items) - 1)] for i in range(size)] for at in range(0, len(items), size)]


def chunks_of(group: Group, runs: Sequence[Run], shape: Shape) -> list[Chunk]:
    together = collections.defaultdict(list)
    for run in runs:
        together[run.config.seed if shape.per_seed > 1 else None].append(run)
    blocks = [block for peers in together.values() for block in _in_full_blocks(peers, shape.per_seed)]
    filled = _in_full_blocks(blocks, shape.size // shape.per_seed)
    return [Chunk(group, [run for block in chunk for run in block], shape) for chunk in filled]
