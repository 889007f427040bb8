"""Labelled samples: checked, split and standardised."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from fl_jax.data import targets
from sweep_jax import InputError
from sweep_jax.store import data_checks, datafile, names
from sweep_jax.types import Array, Numbers

SAMPLE_KINDS = ("auto", "image", "series", "tokens")
SMALLEST_IMAGE = 16
_FAINTEST_CHANNEL = 0.01  # of the deviation of all values


class Samples(NamedTuple):
    x: Numbers  # (samples, ...) bytes, standardised float32, or int32 tokens
    label: Numbers  # int32 (samples,) or (samples, length), or standardised float32 (samples, outputs)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Dataset:
    """Bytes stay bytes, at a quarter of the memory, and are standardised a batch at a time."""

    train: Samples
    validation: Samples | None
    test: Samples
    client: Array | None  # (training samples,) int32, or None
    mean: Array
    deviation: Array
    classes: int = dataclasses.field(metadata={"static": True})  # or a regression's outputs
    clients: int = dataclasses.field(metadata={"static": True})  # that `client` names, or 0
    note: str = dataclasses.field(default="", metadata={"static": True})
    warnings: tuple[str, ...] = dataclasses.field(default=(), metadata={"static": True})
    unread_partition: str = dataclasses.field(default="", metadata={"static": True})  # an array that looks like one
    vocabulary: int = dataclasses.field(default=0, metadata={"static": True})  # of tokens, or 0
    target_scale: Array | None = None  # (2, outputs) the mean and deviation of a regression's targets
    strata: Array | None = None  # (training samples,) where a sample has no one class
    test_client: Numbers = None  # (test samples,), -1 for no device
    client_names: tuple[str, ...] = dataclasses.field(default=(), metadata={"static": True})  # in the data, by number

    @property
    def is_regression(self) -> bool:
        return self.target_scale is not None

    @property
    def labels_each_position(self) -> bool:
        return self.train.label.ndim == 2 and not self.is_regression

    @property
    def groups(self) -> tuple[Array, int]:
        """What a non-iid partition divides unevenly: each training sample's class or stratum, and their number."""
        return (self.train.label, self.classes) if self.strata is None else (self.strata, targets.STRATA)

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return self.train.x.shape[1:]

    def batch(self, samples: Samples, index: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Standardised samples (batch, ...) and their labels (batch,)."""
        rows = jnp.asarray(samples.x).reshape(len(samples.x), -1)  # XLA gathers whole rows fastest
        if self.vocabulary:
            return rows[index], jnp.asarray(samples.label)[index]
        x = rows[index].astype(jnp.float32).reshape(*index.shape, *samples.x.shape[1:])
        return (x - self.mean) * (1 / self.deviation), jnp.asarray(samples.label)[index]


def make_dataset(
    x: ArrayLike,
    label: ArrayLike,
    test: ArrayLike | None = None,
    client: ArrayLike | None = None,
    *,
    validation: ArrayLike | None = None,
    recording: ArrayLike | None = None,
    task: str | None = None,
    sample_kind: str = "auto",
    test_fraction: float = 0.2,
    validation_fraction: float = 0.0,
    split_seed: int = 0,
    standardise: bool = True,
    note: str = "",
    source: str = "data",
) -> Dataset:
    """Prepare arrays for `sweep(..., data=...)`.

    Args:
        x: Vectors (samples, features), time series (samples, time, channel), or images (samples, height, width) with
            channels last, first or absent. Each feature or channel is standardised by the training samples.
            Or tokens (samples, length) with `sample_kind`, or texts (samples,), whose characters are their tokens.
        label: (samples,) class numbers or names, or one-hot rows. For tokens it may be (samples, length), with -1 for
            padding. For a regression it is (samples,) or (samples, outputs), in any units.
        test: (samples,) true for test samples. Without it, `test_fraction` of each class is drawn.
        client: (samples,) the number or name of the device that holds each sample.
        validation: (samples,) true for validation samples. Without it, `validation_fraction` is drawn.
        recording: (samples,) what each sample was cut from. A random split never divides a recording.
        task: "classification" or "regression". By default labels are classes, and refused if they look like quantities.
        sample_kind: What a sample is, as for `--sample_kind`. By default its shape tells.
        test_fraction: The share to test on, without `test`.
        validation_fraction: The share of the training samples to hold out for choosing settings.
        split_seed: The seed of both splits.
        standardise: If false, bytes are divided by 255, and other numbers are left as they are.
        note: A label such as "synthetic", which every report shows.
        source: Names the data in messages.

    Examples:
        >>> import numpy as np
        >>> from fl_jax import make_dataset
        >>> data = make_dataset(np.random.default_rng(0).normal(size=(100, 5)), ["on", "off"] * 50)
        >>> len(data.train.label)
        80
    """
    for name, share in {"test_fraction": test_fraction, "validation_fraction": validation_fraction}.items():
        if not 0 <= share < 1:
            raise InputError(f"--{name}={share}: must be at least 0 and below 1.")
    x, of_tokens = _as_samples(np.asarray(x), sample_kind, source)
    label, outputs, class_names = targets.targets_of(np.asarray(label), x, task, of_tokens, source)
    kinds = label if class_names else np.zeros(len(x), int)
    cut_from = datafile.recordings_of(recording, len(x), source)
    shares = test_fraction, validation_fraction
    split = datafile.split_samples(kinds, test, *shares, split_seed, source, cut_from, validation)
    is_held = validation is not None and bool(np.any(validation))
    is_scaled = standardise and not of_tokens
    is_grey, guesses = (False, []) if not is_scaled else _is_grey(x, sample_kind, source)
    warnings = (
        *guesses,
        *data_checks.of_split(split, kinds, class_names, cut_from, source),
        *data_checks.of_repeats(x, label, split, source),
        *data_checks.of_split_settings(test is not None, *shares, split_seed, source, is_held),
    )

    train_x = x[split.train]
    unscaled = 0, 255 if x.dtype == np.uint8 else 1
    mean, deviation = _scale(train_x.reshape(-1, 1 if is_grey else x.shape[-1])) if is_scaled else unscaled
    if not (np.isfinite(mean).all() and np.isfinite(deviation).all()):
        raise InputError(f"{source}: x has values too large to standardise.")
    target_scale = None
    if task == "regression":
        centre, spread = datafile.feature_scale(label[split.train], axis=0)
        label, target_scale = ((label - centre) / spread).astype(np.float32), np.array([centre, spread], np.float32)

    def samples(rows: np.ndarray, index: np.ndarray) -> Samples:
        return Samples(rows if is_raw else ((rows - mean) / deviation).astype(np.float32), label[index])

    is_raw = of_tokens or x.dtype == np.uint8
    owners = _Owners() if client is None else _owners(np.asarray(client), len(x), split, source)
    return Dataset(
        samples(train_x, split.train),
        samples(x[split.validation], split.validation) if len(split.validation) else None,
        samples(x[split.test], split.test),
        owners.train,
        np.asarray(mean if is_raw else 0, np.float32),
        np.asarray(deviation if is_raw else 1, np.float32),
        outputs,
        len(owners.names),
        note,
        warnings,
        vocabulary=int(x.max()) + 1 if of_tokens else 0,
        target_scale=target_scale,
        strata=None if class_names else targets.strata_of(label[split.train]),
        test_client=owners.test,
        client_names=owners.names,
    )


def _as_samples(x: np.ndarray, sample_kind: str, source: str) -> tuple[np.ndarray, bool]:
    """The samples, and whether they are tokens."""
    if x.ndim == 0 or x.size == 0:
        raise InputError(f"{source}: x has shape {x.shape}; it needs a row for each sample.")
    if x.dtype.kind in "US" and x.ndim == 1:
        return targets.as_tokens(targets.characters(x), f"{source}: x"), True
    if sample_kind == "tokens":
        return targets.as_tokens(x, f"{source}: x"), True
    if x.dtype != np.uint8:
        datafile.require_finite(x, f"{source}: x")
    if x.ndim == 4 and x.shape[1] <= 4 < x.shape[3]:  # channels first, as PyTorch has them
        return np.moveaxis(x, 1, 3), False
    return x[:, None] if x.ndim == 1 else x, False


def _is_grey(x: np.ndarray, sample_kind: str, source: str) -> tuple[bool, list[str]]:
    """Whether the samples are images without an axis of channels, and a warning where that is a guess."""
    if sample_kind not in SAMPLE_KINDS:
        raise InputError(f"--sample_kind={sample_kind}: use {', '.join(SAMPLE_KINDS)}.")
    if x.ndim != 3:
        idle = f"--sample_kind has no effect on samples of shape {x.shape[1:]}."
        return False, [] if sample_kind == "auto" else [idle]
    if sample_kind != "auto" or x.shape[2] in (1, x.shape[1]):
        return sample_kind != "series", []
    is_grey = x.dtype == np.uint8 or x.shape[2] >= SMALLEST_IMAGE
    if is_grey and x.dtype != np.uint8 and _has_faint_channel(x):
        raise InputError(
            f"{source}: samples of shape {x.shape[1:]} may be grey images or time series, and one scale for all values "
            "would erase some columns. Give --sample_kind=series for (time, channel), or --sample_kind=image."
        )
    taken = "grey images, with one scale for all values" if is_grey else "time series, with a scale for each channel"
    return is_grey, [
        f"{source}: samples of shape {x.shape[1:]} are taken for {taken}. Say which they are with --sample_kind=image, "
        "or with --sample_kind=series for (time, channel)."
    ]


def _has_faint_channel(x: np.ndarray) -> bool:
    some = x[:: len(x) // 1000 + 1].astype(float)
    with np.errstate(over="ignore", invalid="ignore"):
        varying = some.std(axis=(0, 1))[np.ptp(some, axis=(0, 1)) > 0]
        return bool((varying < _FAINTEST_CHANNEL * some.std()).any())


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


class _Owners(NamedTuple):
    train: np.ndarray | None = None
    test: np.ndarray | None = None
    names: tuple[str, ...] = ()


def _owners(client: np.ndarray, samples: int, split: datafile.Split, source: str) -> _Owners:
    """Number the training samples' devices from 0, in sorted order, and give the test samples' or -1.

    Test samples may carry any value. Unless most devices have some, that is taken for a filler.
    """
    what = f"{source}: client"
    client = datafile.per_sample(client, samples, what)
    names.require_one_spelling(client[split.train], what)
    if client.dtype.kind not in "US":
        datafile.require_finite(client[split.train], what)
    known, owners = np.unique(client[split.train], return_inverse=True)
    data_checks.require_no_missing(known, what)
    tested = np.where(np.isin(client[split.test], known), np.searchsorted(known, client[split.test]), -1)
    is_filler = 2 * len(np.setdiff1d(tested, [-1])) <= len(known)
    return _Owners(owners.astype(np.int32), None if is_filler else tested.astype(np.int32), names.as_names(known))
