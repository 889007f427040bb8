"""Recordings: one labelled gesture each, as all receivers saw it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

Kind = Literal["raw", "dfs", "bvp"]
SPLIT_FACTS = ("user", "room", "location", "orientation", "repetition")


class Fault(NamedTuple):
    """A file that was left out (`skipped`), or that was used but deserves a look."""

    recording: str
    receiver: str
    path: str
    cause: str
    skipped: bool = True


class Interval(NamedTuple):
    start: float  # seconds
    end: float


@dataclass(frozen=True)
class Recording:
    """The intervals of a long recording are each one of these, with the same name, and follow one another."""

    name: str
    label: str
    paths: tuple[str | None, ...]  # a capture for each receiver, or one MATLAB file for them all
    facts: dict[str, int | str] = field(default_factory=dict)  # such as its user and room
    interval: Interval | None = None
    began: tuple[float | None, ...] = ()  # when each capture did, if the manifest says so

    @property
    def is_steady(self) -> bool:
        """Whether one activity fills it, so that any moment of a capture fits any of another."""
        return bool(self.label) and self.interval is None


@dataclass(frozen=True)
class Catalogue:
    """What a folder or manifest offers, before any capture is read."""

    kind: Kind
    recordings: list[Recording]
    receivers: tuple[str, ...]
    class_order: tuple[str, ...]
    faults: tuple[Fault, ...] = ()
    warnings: tuple[str, ...] = ()

    def by_antenna(self, count: int | None) -> "Catalogue":
        """With the receivers door/1, door/2, ... for each receiver such as door."""
        if not count:
            return self
        places = [k for k in range(len(self.receivers)) for _ in range(count)]
        names = tuple(f"{self.receivers[k]}/{at % count + 1}" for at, k in enumerate(places))
        return self.with_receivers(names, places)

    def with_receivers(self, names: tuple[str, ...], places: Sequence[int | None]) -> "Catalogue":
        """Each of the new receivers has the captures of the one at its place, or none."""

        def chosen(values: tuple) -> tuple:
            return values and tuple(None if k is None else values[k] for k in places)

        recordings = [replace(each, paths=chosen(each.paths), began=chosen(each.began)) for each in self.recordings]
        return replace(self, recordings=recordings, receivers=names)


def natural_order(name: str) -> tuple[list[int | str], str]:
    """A sort key that puts rx2 before rx10."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
