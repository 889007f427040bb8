"""What a preparation left out or doubts, in a few sentences that go into the training file and every report."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from crews_jax.captures.prepare.job import Samples
from crews_jax.captures.recording import Catalogue, Fault

MAX_REMARKS = 8
_NUMBERS = re.compile(r"(?:\w\w:){5}\w\w|[\d.,]")


class Loss(NamedTuple):
    text: str  # empty if nothing was skipped
    is_most: bool


def kind_of(cause: str) -> str:
    """Equal for causes that differ only in their numbers."""
    return _NUMBERS.sub("", cause)


def for_flags(text: str, flags: Container[str]) -> str:
    """The text without the advice that needs another flag than these. Each piece of advice follows a semicolon."""
    cause, *advice = text.removesuffix(".").split("; ")
    usable = [each for each in advice if all(name in flags for name in re.findall(r"(?<!\S)--(\w+)", each))]
    return "; ".join([cause, *usable]) + "." * text.endswith(".")


def remarks(faults: Sequence[Fault]) -> list[str]:
    """One sentence for each kind of remark on the files that were used."""
    alike: dict[str, list[Fault]] = {}
    for fault in faults:
        if not fault.skipped:
            alike.setdefault(kind_of(fault.cause), []).append(fault)
    texts = [
        f"{first.path}: {first.cause}" + (f" (and {len(others):,} more like it)" if others else "")
        for first, *others in alike.values()
    ]
    more = [f"The list of faults has {len(texts) - MAX_REMARKS:,} more kinds of remark."] * (len(texts) > MAX_REMARKS)
    return texts[:MAX_REMARKS] + more


def loss(catalogue: Catalogue, samples: Samples, command: str = "crews-prepare") -> Loss:
    """The share of the listed captures that were skipped, and the commonest cause."""
    listed = np.array([[path is not None for path in recording.paths] for recording in catalogue.recordings])
    listed = np.broadcast_to(listed, (heard := samples.heard).shape)  # one MATLAB file holds all receivers
    skipped, dropped = np.count_nonzero(listed & ~heard), np.count_nonzero(~heard.any(axis=1))
    if not skipped:
        return Loss("", False)
    causes = [fault.cause for fault in samples.faults if fault.skipped and fault.path]
    commonest, count = Counter(map(kind_of, causes)).most_common(1)[0]
    cause = next(cause for cause in causes if kind_of(cause) == commonest)
    return Loss(
        f"{command} skipped {skipped:,} of {listed.sum():,} captures ({skipped / listed.sum():.0%}), which cost "
        f"{dropped:,} of {len(listed):,} recordings. The commonest cause, in {count:,} of them: {cause}.",
        bool(2 * skipped > listed.sum() or 2 * dropped > len(listed)),
    )
