"""Recordings: one labelled gesture each, as all receivers saw it."""

import re
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class Recording:
    name: str
    label: str
    paths: tuple[str | None, ...]  # a capture for each receiver, or one MATLAB file for them all
    facts: dict[str, int | str] = field(default_factory=dict)  # such as its user and room


@dataclass(frozen=True)
class Catalogue:
    """What a folder or manifest offers, before any capture is read."""

    kind: Kind
    recordings: list[Recording]
    receivers: tuple[str, ...]
    class_order: tuple[str, ...]
    faults: tuple[Fault, ...] = ()
    warnings: tuple[str, ...] = ()


def natural_order(name: str) -> tuple[list[int | str], str]:
    """A sort key that puts rx2 before rx10."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
