"""LEAF's JSON, whose users are the devices: one file, or a folder with train/ and test/."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from fl_jax.data.archive import Found
from sweep_jax import InputError
from sweep_jax.errors import some_of

MAX_FILE_GIB = 2  # parsing takes some ten times that
_FEMNIST_SIDE = 28


def read_leaf(path: Path) -> Found:
    root = next((folder for folder in (path, path / "data") if (folder / "train").is_dir()), path)
    files = sorted(root.glob("train/*.json")) or sorted(root.glob("*.json")) if path.is_dir() else [path]
    if not files:
        raise InputError(f"--dataset={path}: this folder has no train/*.json or *.json of LEAF.")
    sides = [(file, False) for file in files] + [(file, True) for file in sorted(root.glob("test/*.json"))]
    rows, warnings = [], []
    for file, is_test in sides:
        users, unlisted = _users(file)
        rows += [(x, y, np.full(len(y), name), np.full(len(y), is_test)) for name, (x, y) in users.items() if len(y)]
        warnings += [f"{file}: user_data that users does not list is not used: {some_of(unlisted)}."] * bool(unlisted)
    kinds = {(x.shape[1:], y.shape[1:], x.dtype.kind == "U", y.dtype.kind == "U") for x, y, *_ in rows}
    if len(kinds) != 1:
        raise InputError(
            f"{path}: {'its users differ in the shape or kind of their samples' if rows else 'no samples'}."
        )
    x, label, client, test = map(np.concatenate, zip(*rows, strict=True))
    if x.shape[1:] == (_FEMNIST_SIDE**2,):
        x = x.reshape(-1, _FEMNIST_SIDE, _FEMNIST_SIDE)
    if label.dtype.kind == "U" and all(len(text) == 1 for text in np.unique(label)):
        label = np.array([f"character {ord(text)}" for text in label])  # a space or a stop is a class too
    if not test.any() and (unread := [name for name in ("test", "val") if (root.parent / name).is_dir()]):
        warnings.append(f"{root.parent / unread[0]} is not used. Name the folder above it to test on its samples.")
    return Found({"x": x, "label": label, "client": client, "test": test if test.any() else None}, warnings)


def _users(file: Path) -> tuple[dict[str, tuple[np.ndarray, np.ndarray]], list[str]]:
    """Each listed user's samples and labels, and the users that are not listed."""
    if file.stat().st_size > MAX_FILE_GIB * 2**30:
        raise InputError(f"{file} is larger than {MAX_FILE_GIB} GiB, the limit for one JSON file. Split it by users.")
    try:
        content = json.loads(file.read_bytes())
        data = content["user_data"]
        listed = [str(name) for name in content.get("users", data)]
        users = {name: (_array(data[name]["x"]), _array(data[name]["y"])) for name in listed}
    except KeyError as error:
        raise InputError(
            f"{file} has no entry {error}. LEAF's JSON has users, and user_data with x and y for each."
        ) from None
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{file} is not LEAF's JSON with samples of one shape: {error}") from None
    for name, (x, y) in users.items():
        if len(x) != len(y):
            raise InputError(f"{file}: user {name} has {len(x):,} samples and {len(y):,} labels.")
        if x.dtype.kind == "U" and (x.ndim > 1 or (len(x) and x[0].lower().endswith((".jpg", ".png")))):
            raise InputError(
                f"{file}: x holds names of images or lists of text. It must hold numbers, or one text a sample."
            )
    return users, sorted(set(data) - set(listed))


def _array(values: Any) -> np.ndarray:
    array = np.atleast_1d(np.array(values))
    if array.dtype.kind == "O":
        raise ValueError("a sample is null, or no list")
    return array.astype(np.float32) if array.dtype.kind == "f" and math.prod(array.shape[1:]) > 1 else array
