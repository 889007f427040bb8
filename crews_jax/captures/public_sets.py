"""The arrays of three public sets, as the SenseFi benchmark lays them out. Each antenna stands as a receiver."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crews_jax.captures.amplitude import resampled
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.recording import natural_order
from sweep_jax import InputError
from sweep_jax.identity import stored_values
from sweep_jax.store import datafile
from sweep_jax.store.files import FORMAT_VERSION

ANTENNAS = 3


class Entry(NamedTuple):
    name: str
    amplitude: np.ndarray  # (antenna, packet, subcarrier)
    label: str
    is_test: bool | None  # None where the set has no split of its own


def public_arrays(path: str | Path, recipe: Recipe) -> dict[str, np.ndarray]:
    """The arrays of a training file, from the folder of UT-HAR or NTU-Fi, or from a MATLAB file of SignFi."""
    name, entries = _recognised(Path(path).expanduser())
    x, rows = [], []
    for entry in entries:
        datafile.require_finite(entry.amplitude, f"{path}: {entry.name}")
        x.append(np.array([resampled(each, np.arange(len(each)), recipe) for each in entry.amplitude], np.float32))
        rows.append((entry.name, entry.label, entry.is_test))
    if not rows:
        raise InputError(f"--public_set={path} is laid out as {name}, but holds no sample.")
    names, labels, test = zip(*rows, strict=True)
    codes = {label: code for code, label in enumerate(sorted(set(labels), key=natural_order))}
    arrays = {
        "format_version": np.array(FORMAT_VERSION),
        "x": np.stack(x),
        "label": np.array([codes[label] for label in labels], np.int32),
        "present": np.ones((len(x), ANTENNAS), bool),
        "class_names": np.array(list(codes)),
        "receiver_names": np.array([f"antenna{number + 1}" for number in range(ANTENNAS)]),
        "recording": np.array(names),
        "recipe": np.array(json.dumps({"source": name, **stored_values(recipe)})),
        "note": np.array(f"{name}, with the antennas of one card standing as receivers"),
    }
    return arrays | ({"test": np.array(test)} if any(test) and not all(test) else {})


def _recognised(path: Path) -> tuple[str, Iterator[Entry]]:
    if path.is_file():
        return "SignFi", _signfi(path)
    if (path / "data").is_dir() and (path / "label").is_dir():
        return "UT-HAR", _ut_har(path)
    if (path / "train_amp").is_dir():
        return "NTU-Fi", _ntu_fi(path)
    raise InputError(
        f"--public_set={path} {'is not a known set' if path.exists() else 'does not exist'}. Name the folder of UT-HAR "
        "(with data and label in it) or of NTU-Fi (with train_amp and test_amp), or a .mat file of SignFi."
    )


def _by_antenna(amplitude: np.ndarray, source: object) -> np.ndarray:
    """(packet, antenna x subcarrier) to (antenna, packet, subcarrier)."""
    if amplitude.ndim != 2 or amplitude.shape[1] % ANTENNAS or amplitude.shape[1] < 2 * ANTENNAS or len(amplitude) < 2:
        raise InputError(f"{source}: a sample of shape {amplitude.shape} is not packets of {ANTENNAS} antennas.")
    return amplitude.reshape(len(amplitude), ANTENNAS, -1).swapaxes(0, 1).astype(float)


def _ut_har(folder: Path) -> Iterator[Entry]:
    """Its files end in .csv, and are NumPy arrays. Its validation part is trained on."""
    for file in sorted((folder / "data").glob("X_*")):
        part = file.stem.removeprefix("X_")
        x, labels = (_npy(path) for path in (file, folder / "label" / f"y_{part}{file.suffix}"))
        if x.ndim < 2 or labels.size != len(x):
            raise InputError(f"{file} has shape {x.shape}, and its labels {labels.shape}.")
        for number, (sample, label) in enumerate(zip(x, labels.ravel(), strict=True), 1):
            packets = sample.reshape(-1, 90) if sample.size % 90 == 0 else sample
            yield Entry(f"{part}{number}", _by_antenna(packets, file), f"{label:g}", part == "test")


def _ntu_fi(folder: Path) -> Iterator[Entry]:
    for file in sorted(folder.glob("*_amp/*/[!.]*.mat"), key=lambda file: natural_order(str(file))):
        if "CSIamp" not in (variables := _matlab(file)):
            raise InputError(f"{file} has no variable CSIamp.")
        name = file.relative_to(folder).with_suffix("").as_posix()
        yield Entry(name, _by_antenna(variables["CSIamp"].T, file), file.parent.name, name.startswith("test_amp"))


def _signfi(file: Path) -> Iterator[Entry]:
    """Its CSI is (packet, subcarrier, antenna, sample). Of a file with both directions, the downlink is read."""
    variables = _matlab(file)
    names = sorted(name for name in variables if name.startswith("csi") and np.ndim(variables[name]) == 4)
    names = [name for name in names if not name.startswith("csiu")] or names
    labels = [variables[name].ravel() for name in variables if re.fullmatch(r"label(_\w+)?", name)]
    if not names or len(labels) != 1 or any(variables[name].shape[2] != ANTENNAS for name in names):
        raise InputError(f"{file} is not of SignFi, which has csi... (packet, subcarrier, 3, sample) and label...")
    samples = [(name, number) for name in names for number in range(variables[name].shape[3])]
    if len(samples) != len(labels[0]):
        raise InputError(f"{file} has {len(samples):,} samples in {', '.join(names)}, and {len(labels[0]):,} labels.")
    for (name, number), label in zip(samples, labels[0], strict=True):
        packets = np.abs(variables[name][..., number]).swapaxes(1, 2)
        yield Entry(f"{name}-{number + 1}", _by_antenna(packets.reshape(len(packets), -1), file), f"{label:g}", None)


def _npy(file: Path) -> np.ndarray:
    try:
        array = np.load(file, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{file} is not an array of UT-HAR ({error}).") from None
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "iuf":
        raise InputError(f"{file} is not an array of numbers.")
    return array


def _matlab(file: Path) -> dict[str, np.ndarray]:
    import scipy.io

    try:
        variables = scipy.io.loadmat(file)
    except NotImplementedError:
        raise InputError(f"{file} is in MATLAB's format 7.3. Save it again with -v7.") from None
    except MemoryError:
        raise
    except Exception as error:  # damage can fail anywhere in SciPy's reader
        raise InputError(f"{file} cannot be read as a MATLAB file ({error}).") from None
    return {name: array for name, array in variables.items() if getattr(array, "dtype", np.dtype("O")).kind in "iufc"}
