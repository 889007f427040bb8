"""What an edge holds for training: its own receiver's views, standardised and in training order, without labels."""

from pathlib import Path

import numpy as np

from crews_jax.data.views import Samples, Views
from sweep_jax import InputError, identity
from sweep_jax.store import datafile, files
from sweep_jax.store.folder import new_folder
from sweep_jax.store.names import plain_name


def digests(data: Views) -> list[str]:
    return [identity.fingerprint(views) for views in data.train.x]


def write(data: Views, folder: str) -> list[Path]:
    out = new_folder(folder, "edges", "write_edges")
    paths = [out / f"edge_{k + 1}.npz" for k in range(data.receivers)]
    for k, path in enumerate(paths):
        files.write_arrays(path, {"x": data.train.x[k], "receiver": k + 1})
    return paths


def read(path: str) -> tuple[int, np.ndarray]:
    """The receiver's place, and its views (sample, time, feature)."""
    arrays = datafile.read_arrays(path, required=("x",))
    if "receiver" not in arrays or arrays["receiver"].shape or arrays["x"].ndim != 3:
        raise InputError(f"--views={path} is not an edge's file. crews-server --write_edges=FOLDER writes them.")
    return int(arrays["receiver"]) - 1, arrays["x"]


def captures_by_name(folder: Path) -> dict[str, list[Path]]:
    """A folder's files by their names, with and without the ending. So a recording's name is never taken as a path."""
    found: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()):
        for name in {plain_name(path.stem), plain_name(path.name)}:
            found.setdefault(name, []).append(path)
    return found


def as_views(x: np.ndarray, classes: int, receivers: int = 1) -> Views:
    """The data as an edge knows it. Its own views stand for those of so many receivers."""
    samples = Samples(np.broadcast_to(x, (receivers, *x.shape)), np.zeros(len(x), np.int32))
    return Views(train=samples, test=samples, class_names=tuple(map(str, range(classes))))
