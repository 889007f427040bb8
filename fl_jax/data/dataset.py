"""Labelled samples: checked, split and standardised."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from sweep_jax import InputError
from sweep_jax.store import data_checks, datafile, names
from sweep_jax.types import Numbers

SAMPLE_KINDS = ("auto", "image", "series")
SMALLEST_IMAGE = 16


class Samples(NamedTuple):
    x: Numbers  # (samples, ...) bytes, or standardised float32
    label: Numbers  # (samples,) int32


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Dataset:
    """Bytes stay bytes, at a quarter of the memory, and are standardised a batch at a time."""

    train: Samples
    validation: Samples | None
    test: Samples
    client: Any  # (training samples,) int32, or None
    mean: Numbers
    deviation: Numbers
    classes: int = dataclasses.field(metadata={"static": True})
    clients: int = dataclasses.field(metadata={"static": True})  # that `client` names, or 0
    note: str = dataclasses.field(default="", metadata={"static": True})
    warnings: tuple[str, ...] = dataclasses.field(default=(), metadata={"static": True})
    unread_partition: str = dataclasses.field(default="", metadata={"static": True})  # an array that looks like one

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return self.train.x.shape[1:]

    def batch(self, samples: Samples, index: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Standardised samples (batch, ...) and their labels (batch,)."""
        rows = jnp.asarray(samples.x).reshape(len(samples.x), -1)  # XLA gathers whole rows fastest
        x = rows[index].astype(jnp.float32).reshape(*index.shape, *samples.x.shape[1:])
        return (x - self.mean) * (1 / self.deviation), jnp.asarray(samples.label)[index]


def make_dataset(
    x: ArrayLike,
    label: ArrayLike,
    test: ArrayLike | None = None,
    client: ArrayLike | None = None,
    *,
    recording: ArrayLike | None = None,
    sample_kind: str = "auto",
    test_fraction: float = 0.2,
    validation_fraction: float = 0.0,
    split_seed: int = 0,
    note: str = "",
    source: str = "data",
) -> Dataset:
    """Prepare arrays for `sweep(..., data=...)`.

    Args:
        x: Vectors (samples, features), time series (samples, time, channel), or images (samples, height, width) with
            channels last, first or absent. Each feature or channel is standardised by the training samples.
        label: (samples,) class numbers or names, or one-hot rows.
        test: (samples,) true for test samples. Without it, `test_fraction` of each class is drawn.
        client: (samples,) the number or name of the device that holds each sample.
        recording: (samples,) what each sample was cut from. A random split never divides a recording.
        sample_kind, test_fraction, validation_fraction, split_seed: As the flags of those names.
        note: A label such as "synthetic", which every report shows.
        source: Names the data in messages.
    """
    for name, share in {"test_fraction": test_fraction, "validation_fraction": validation_fraction}.items():
        if not 0 <= share < 1:
            raise InputError(f"--{name}={share}: must be at least 0 and below 1.")
    x = _as_samples(np.asarray(x), source)
    names.require_one_spelling(np.asarray(label), f"{source}: label")
    label, classes = datafile.encode_labels(np.asarray(label), len(x), f"{source}: label")
    mask = None if test is None else np.asarray(test)
    cut_from = datafile.recordings_of(recording, len(x), source)
    split = datafile.split_samples(label, mask, test_fraction, validation_fraction, split_seed, source, cut_from)
    is_grey, guesses = _is_grey(x, sample_kind, source)
    warnings = (
        *guesses,
        *data_checks.of_labels(label, classes, source),
        *data_checks.of_split(split, label, names.as_text(classes), cut_from, source),
        *data_checks.of_split_settings(test is not None, test_fraction, validation_fraction, split_seed, source),
    )

    train_x = x[split.train]
    mean, deviation = _scale(train_x.reshape(-1, 1 if is_grey else x.shape[-1]))
    if not (np.isfinite(mean).all() and np.isfinite(deviation).all()):
        raise InputError(f"{source}: x has values too large to standardise.")

    def samples(rows: np.ndarray, index: np.ndarray) -> Samples:
        return Samples(rows if x.dtype == np.uint8 else ((rows - mean) / deviation).astype(np.float32), label[index])

    owner = None if client is None else _owners(np.asarray(client), len(x), split.train, f"{source}: client")
    pending = (mean, deviation) if x.dtype == np.uint8 else (0, 1)
    return Dataset(
        samples(train_x, split.train),
        samples(x[split.validation], split.validation) if len(split.validation) else None,
        samples(x[split.test], split.test),
        owner,
        np.asarray(pending[0], np.float32),
        np.asarray(pending[1], np.float32),
        len(classes),
        0 if owner is None else int(owner.max()) + 1,
        note,
        warnings,
    )


def _as_samples(x: np.ndarray, source: str) -> np.ndarray:
    if x.ndim == 0 or x.size == 0:
        raise InputError(f"{source}: x has shape {x.shape}; it needs a row for each sample.")
    if x.dtype != np.uint8:
        datafile.require_finite(x, f"{source}: x")
    if x.ndim == 4 and x.shape[1] <= 4 < x.shape[3]:  # channels first, as PyTorch has them
        return np.moveaxis(x, 1, 3)
    return x[:, None] if x.ndim == 1 else x


def _is_grey(x: np.ndarray, sample_kind: str, source: str) -> tuple[bool, list[str]]:
    """Whether the samples are images without an axis of channels, and a warning where that is a guess."""
    if sample_kind not in SAMPLE_KINDS:
        raise InputError(f"--sample_kind={sample_kind}: use {', '.join(SAMPLE_KINDS)}.")
    if x.ndim != 3:
        return False, [] if sample_kind == "auto" else [
            f"--sample_kind has no effect on samples of shape {x.shape[1:]}."
        ]
    if sample_kind != "auto" or x.shape[2] in (1, x.shape[1]):
        return sample_kind != "series", []
    is_grey = x.dtype == np.uint8 or x.shape[2] >= SMALLEST_IMAGE
    taken = "grey images, with one scale for all values" if is_grey else "time series, with a scale for each channel"
    return is_grey, [
        f"{source}: samples of shape {x.shape[1:]} are taken for {taken}. Say which they are with --sample_kind=image, "
        "or with --sample_kind=series for (time, channel)."
    ]


def _scale(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and deviation of each column."""
    if columns.dtype != np.uint8 or columns.shape[1] > 4:
        with np.errstate(over="ignore", invalid="ignore"):
            return datafile.feature_scale(columns, axis=0)
    # From histograms, with no float64 copy of the images.
    pieces = np.array_split(columns, len(columns) // 2**16 + 1)
    counts = np.sum([[np.bincount(column, minlength=256) for column in piece.T] for piece in pieces], axis=0)
    mean = counts @ np.arange(256) / len(columns)
    deviation = np.sqrt((counts * (np.arange(256) - mean[:, None]) ** 2).sum(1) / len(columns))
    return mean, np.where(deviation > 0, deviation, 1)


def _owners(client: np.ndarray, samples: int, train: np.ndarray, what: str) -> np.ndarray:
    """Number the training samples' devices from 0, in sorted order. Test samples may carry any value."""
    client = datafile.per_sample(client, samples, what)[train]
    names.require_one_spelling(client, what)
    if client.dtype.kind not in "US":
        datafile.require_finite(client, what)
    return np.unique(client, return_inverse=True)[1].astype(np.int32)
