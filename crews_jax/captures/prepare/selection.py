"""Choosing recordings, and holding some out for testing, by what is known about them."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from crews_jax.captures.recording import Catalogue, Recording, natural_order
from sweep_jax import InputError
from sweep_jax.store.names import plain_name


def select(catalogue: Catalogue, fact: str, wanted: Sequence[str], flag: str) -> Catalogue:
    """Keep the recordings whose `fact` ("label", "user", ...) is among `wanted`."""
    chosen = matches(catalogue.recordings, fact, wanted, flag)
    return dataclasses.replace(catalogue, recordings=list(itertools.compress(catalogue.recordings, chosen)))


def matches(recordings: list[Recording], fact: str, wanted: Sequence[str], flag: str) -> np.ndarray:
    """Bool (recording,). A value that matches nothing is refused, as it is most likely a slip."""
    if fact != "label" and not all(fact in recording.facts for recording in recordings):
        raise InputError(f"--{flag}: these recordings do not say their {fact}.")
    values = [recording.label if fact == "label" else str(recording.facts[fact]) for recording in recordings]
    known = sorted(set(values), key=natural_order)
    chosen: set[str] = set()
    for item in wanted:
        found = [item] if item in known else [value for value in known if _loosely(value) == _loosely(item)]
        if not found:
            raise InputError(f"--{flag}: no recording has the {fact} {item}. They have {', '.join(known)[:600]}.")
        chosen.update(found)
    return np.array([value in chosen for value in values])


def _loosely(name: str) -> str:
    return plain_name(name.casefold().replace("-", "_").removeprefix("user"))
