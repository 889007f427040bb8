"""MNIST and Fashion-MNIST, from their four IDX files."""

import math
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fl_jax.data.files import find_file, read_bytes
from sweep_jax import InputError


def read_idx(path: Path, dimensions: int) -> np.ndarray:
    """An IDX file of unsigned bytes."""
    content, header = read_bytes(path), 4 + 4 * dimensions
    if len(content) < header or content[:4] != bytes([0, 0, 8, dimensions]):
        raise InputError(f"{path} is not an IDX file of {'images' if dimensions == 3 else 'labels'}.")
    shape = struct.unpack(f">{dimensions}I", content[4:header])
    if len(content) - header != math.prod(shape):
        raise InputError(
            f"{path} is cut off or damaged: it has {len(content) - header:,} bytes of data, where its header promises "
            f"{math.prod(shape):,}."
        )
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape)


def read_folder(folder: Path, subfolders: Sequence[str]) -> dict[str, np.ndarray]:
    """`x` (samples, height, width, 1), `label` and `test`."""

    def read(part: str, kind: str, dimensions: int) -> np.ndarray:
        names = [f"{part}-{kind}{mark}idx{dimensions}-ubyte" for mark in "-."]
        if (path := find_file(folder, subfolders, names)) is None:
            raise InputError(f"--data_dir={folder} has no {names[0]} or {names[0]}.gz, nor has its {subfolders[0]}.")
        return read_idx(path, dimensions)

    images = [read(part, "images", 3) for part in ("train", "t10k")]
    labels = [read(part, "labels", 1) for part in ("train", "t10k")]
    if images[0].shape[1:] != images[1].shape[1:] or list(map(len, images)) != list(map(len, labels)):
        shapes = ", ".join(str(array.shape) for array in images + labels)
        raise InputError(f"--data_dir={folder}: the image and label files do not match; their shapes are {shapes}.")
    test = np.repeat([False, True], list(map(len, labels)))
    return {"x": np.concatenate(images)[..., None], "label": np.concatenate(labels), "test": test}
