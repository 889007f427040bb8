"""CIFAR-10, from the files of its binary version."""

from pathlib import Path

import numpy as np

from fl_jax.data.files import find_file, read_bytes
from sweep_jax import InputError

RECORD_BYTES = 1 + 3 * 32 * 32
SUBFOLDERS = ("cifar-10-batches-bin", "cifar10", "cifar10/cifar-10-batches-bin")


def read_records(path: Path) -> np.ndarray:
    """(records, 3073): a label, then the red, green and blue planes."""
    content = read_bytes(path)
    if not content or len(content) % RECORD_BYTES:
        raise InputError(f"{path} is cut off or not CIFAR-10: {len(content):,} bytes are not whole records of 3,073.")
    records = np.frombuffer(content, np.uint8).reshape(-1, RECORD_BYTES)
    if records[:, 0].max() > 9:
        raise InputError(f"{path} is not CIFAR-10: it has the label {records[:, 0].max()}.")
    return records


def read_folder(folder: Path) -> dict[str, np.ndarray]:
    """`x` (samples, 32, 32, 3), `label` and `test`."""
    batches = []
    for name in [*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"]:
        if (path := find_file(folder, SUBFOLDERS, [name])) is None:
            raise InputError(
                f"--data_dir={folder} has no {name} or {name}.gz. Unpack cifar-10-binary.tar.gz there; "
                "the Python version is a pickle, and is not read."
            )
        batches.append(read_records(path))
    records = np.concatenate(batches)
    test = np.arange(len(records)) >= len(records) - len(batches[-1])
    return {"x": records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), "label": records[:, 0], "test": test}
