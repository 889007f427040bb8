"""An .npz file: with the arrays x and label, or as Keras saves a data set."""

import re
from typing import Any, NamedTuple

import numpy as np

from sweep_jax import InputError
from sweep_jax.store.data_checks import unread_arrays
from sweep_jax.store.datafile import read_arrays
from sweep_jax.store.listing import joined_notes
from sweep_jax.store.names import as_text

LIKE_A_PARTITION = re.compile(r"(.*[\W_])?(client|device|user|node|worker|owner|partition|shard|site)s?(ids?|[\W_].*)?")
_ARRAYS = ("x", "label", "test", "client", "recording")
_KERAS = ("x_train", "y_train", "x_test", "y_test")


class Found(NamedTuple):
    """What a reader makes of a user's data."""

    arrays: dict[str, Any]  # arguments of `make_dataset`
    warnings: list[str] = []
    unread_partition: str = ""


def read_archive(path: str, splits_at_random: bool) -> Found:
    stored = read_arrays(path, required=())
    required = _KERAS if "x" not in stored and stored.keys() & set(_KERAS) else _ARRAYS[:2]
    if missing := [name for name in required if name not in stored]:
        raise InputError(f"{path} has no array named {missing[0]}; it holds {', '.join(stored) or 'none'}.")
    if required is _KERAS:
        stored = {name: array for name, array in stored.items() if name not in _KERAS} | _joined(stored, path)
    arrays: dict[str, Any] = {name: stored[name] for name in _ARRAYS if name in stored}
    arrays["note"] = joined_notes(as_text(stored.get("note", "")))
    warnings = unread_arrays(stored, (*_ARRAYS, "note", "warnings"), path, splits_at_random and "test" not in stored)
    partitions = [name for name in stored if LIKE_A_PARTITION.fullmatch(name) and stored[name].size > 1]
    return Found(arrays, warnings + as_text(stored.get("warnings", ())), next(iter(partitions), ""))


def _joined(stored: dict[str, np.ndarray], path: str) -> dict[str, np.ndarray]:
    """One x and label, with the test set marked. An array client may cover the training samples alone."""
    x, y, test_x, test_y = (np.atleast_1d(stored[name]) for name in _KERAS)
    if (len(x), len(test_x), x.shape[1:], y.shape[1:]) != (len(y), len(test_y), test_x.shape[1:], test_y.shape[1:]):
        raise InputError(
            f"{path}: these shapes do not fit: {', '.join(f'{name} {stored[name].shape}' for name in _KERAS)}."
        )
    for first, second, name in ((x, test_x, "x"), (y, test_y, "y")):
        if (first.dtype.kind in "US") != (second.dtype.kind in "US"):
            raise InputError(f"{path}: {name}_train holds {first.dtype}, and {name}_test {second.dtype}.")
    arrays = {"x": np.concatenate([x, test_x]), "label": np.concatenate([y, test_y])}
    arrays["test"] = np.arange(len(arrays["x"])) >= len(x)
    if "client" in stored and stored["client"].size == len(x):
        numbers = np.unique(stored["client"].ravel(), return_inverse=True)[1]
        arrays["client"] = np.append(numbers, np.full(len(test_x), -1))
    return arrays
