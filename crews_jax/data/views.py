"""Labelled samples as several receivers saw them: checked, split and standardised."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from crews_jax.data import scaling, splits
from crews_jax.data.trace import RestoringTrace, Trace
from sweep_jax import InputError
from sweep_jax.store import data_checks, datafile
from sweep_jax.store.names import as_text, require_one_spelling
from sweep_jax.types import Array, Numbers

MAX_RECEIVERS = 1024
MAX_CLASSES = 10_000


class Samples(NamedTuple):
    """One side of the split. Receivers come first, because each encoder reads its own."""

    x: Numbers  # (receiver, sample, time, feature), standardised; zero where not present
    label: Numbers  # (sample,)
    present: Array | None = None  # (receiver, sample): whether the view was recorded; None if all were


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Views:
    """What a sweep trains on. `make_views` builds it from arrays."""

    train: Samples
    test: Samples
    validation: Samples | None = None
    mean: Numbers = 0.0  # in the user's units: (receiver, 1, feature), or (feature,) if all share it
    deviation: Numbers = 1.0
    trace: Trace | RestoringTrace | None = None
    class_names: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    note: str = dataclasses.field(default="", metadata={"static": True})
    warnings: tuple[str, ...] = dataclasses.field(default=(), metadata={"static": True})
    split_by: str | None = dataclasses.field(default=None, metadata={"static": True})
    held_out: str = dataclasses.field(default="", metadata={"static": True})  # such as "user ann"
    receiver_names: tuple[str, ...] = dataclasses.field(default=(), metadata={"static": True})
    recipe: str = dataclasses.field(default="", metadata={"static": True})  # of crews-prepare, as JSON
    # If the edges keep the views, x is "blank", or on the held-out sides their "features".
    stand_in: str = dataclasses.field(default="", metadata={"static": True})

    @property
    def receivers(self) -> int:
        return self.train.x.shape[0]

    @property
    def classes(self) -> int:
        return len(self.class_names)

    @property
    def view_shape(self) -> tuple[int, ...]:
        """(time, feature)."""
        return self.train.x.shape[2:]

    @property
    def scale(self) -> str:
        return "receiver" if np.ndim(self.mean) == 3 else "shared"

    def scale_of(self, k: int) -> tuple[Array, Array]:
        """The mean and the deviation that standardise a view (..., time, feature) of receiver k, from 0."""
        return (self.mean[k], self.deviation[k]) if self.scale == "receiver" else (self.mean, self.deviation)


def make_views(
    x: ArrayLike,
    label: ArrayLike,
    *,
    test: ArrayLike | None = None,
    present: ArrayLike | None = None,
    user: ArrayLike | None = None,
    recording: ArrayLike | None = None,
    class_names: Sequence[str] | np.ndarray | None = None,
    test_fraction: float = 0.2,
    validation_fraction: float = 0.0,
    split_seed: int = 0,
    split_by: str | None = None,
    scale: str = "receiver",
    allow_repeats: bool = False,
    note: str = "",
    source: str = "the data",
) -> Views:
    """Check, split and standardise arrays for `sweep(..., data=)`.

    Args:
        x: (sample, receiver, time, feature), in any units. It is standardised by the training samples.
        label: (sample,) whole numbers or names, or one-hot rows.
        test: (sample,) marks the test samples. Without it, `test_fraction` of each class is drawn by `split_seed`.
        present: (sample, receiver) marks the views that were recorded. The others are never read, and may be NaN.
        user: (sample,) who performed each sample.
        recording: (sample,) what each sample was cut from.
        class_names: A name for each class in sorted order, or a table that the labels index.
        test_fraction: The share to test on, without `test`.
        split_seed: The seed of both splits.
        split_by: What a random split holds out whole: "user", "recording" or "sample". By default it is the first of
            these that the arrays allow.
        scale: "receiver" removes each receiver's own level first, and "shared" gives all one scale.
        allow_repeats: Accept test samples that are copies of training samples.
        validation_fraction: The share of the training samples to hold out for choosing settings.
        note: A label such as "semi-synthetic", which every report shows.
        source: What messages call these arrays.

    Examples:
        >>> import numpy as np
        >>> from crews_jax import make_views
        >>> x = np.random.default_rng(0).normal(size=(40, 3, 8, 5))
        >>> data = make_views(x, ["push", "sweep"] * 20)
        >>> data.receivers, data.view_shape, data.class_names
        (3, (8, 5), ('push', 'sweep'))
    """
    x = np.asarray(x)
    if x.ndim != 4 or not x.size:
        raise InputError(f"{source}: x has shape {x.shape}; it must be (sample, receiver, time, feature), none empty.")
    if x.shape[1] > MAX_RECEIVERS:
        raise InputError(
            f"{source}: x has {x.shape[1]:,} receivers on its second axis; the limit is {MAX_RECEIVERS:,}."
        )
    recorded = _recorded(present, x.shape[:2], source)
    if not recorded.all() and x.dtype.kind in "biuf":
        x = np.where(recorded[..., None, None], x, 0)
    datafile.require_finite(x, f"{source}: x")
    shares = test_fraction, validation_fraction
    plan = plan_of(label, recorded, test, user, recording, class_names, shares, split_seed, split_by, scale, source)
    mean, deviation = scaling.SCALES[scale](x, recorded, plan.split.train)

    def standardised(rows: np.ndarray) -> np.ndarray:
        views = np.empty((x.shape[1], len(rows), *x.shape[2:]), np.float32)
        for block in scaling.blocks(x, rows):
            views[:, block] = ((x[rows[block]] - mean) / deviation).swapaxes(0, 1)
        views[~recorded[rows].T] = 0
        return views

    repeats = [] if allow_repeats else data_checks.of_repeats(x, plan.label, plan.split, source)
    return plan.views(standardised, (mean, deviation), note, repeats)


class Plan(NamedTuple):
    """All of `Views` that follows from the labels alone."""

    split: datafile.Split
    label: np.ndarray  # (sample,) class numbers
    recorded: np.ndarray  # (sample, receiver)
    class_names: tuple[str, ...]
    split_by: str
    held_out: str
    warnings: list[str]

    def views(
        self, x_of: Callable[[np.ndarray], np.ndarray], scale: scaling.Scale, note: str, warnings: Sequence[str] = ()
    ) -> Views:
        """`x_of` gives the standardised views (receiver, sample, time, feature) of some rows."""

        def samples(rows: np.ndarray) -> Samples:
            present = None if self.recorded.all() else np.ascontiguousarray(self.recorded[rows].T)
            return Samples(x_of(rows), self.label[rows], present)

        return Views(
            train=samples(self.split.train),
            test=samples(self.split.test),
            validation=samples(self.split.validation) if len(self.split.validation) else None,
            mean=scale[0],
            deviation=scale[1],
            class_names=self.class_names,
            split_by=self.split_by,
            held_out=self.held_out,
            note=note,
            warnings=(*self.warnings, *warnings),
        )


def plan_of(
    label: ArrayLike,
    recorded: np.ndarray,
    test: ArrayLike | None,
    user: ArrayLike | None,
    recording: ArrayLike | None,
    class_names: Sequence[str] | np.ndarray | None,
    shares: tuple[float, float],
    split_seed: int,
    split_by: str | None,
    scale: str,
    source: str,
) -> Plan:
    """The arguments are those of `make_views`, with the `shares` for test and validation."""
    require_one_spelling(np.asarray(label), f"{source}: label")
    codes, classes = datafile.encode_labels(np.asarray(label), len(recorded), f"{source}: label")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{source}: label has {len(classes):,} classes; the limit is {MAX_CLASSES:,}.")
    if class_names is None:
        data_checks.require_no_missing(classes, f"{source}: label")
        way_on = "If they are classes, name them in class_names."
        data_checks.require_no_quantities(codes, classes, f"{source}: label", way_on)
    for flag, value, names in (("split_by", split_by or "user", splits.SPLITS), ("scale", scale, scaling.SCALES)):
        if value not in names:
            raise InputError(f"--{flag}={value}: use {' or '.join(names)}.")
    if {"user": user, "recording": recording}.get(split_by or "", ()) is None:
        raise InputError(f"--split_by={split_by}: {source} has no array named {split_by}.")
    marked = None if test is None else datafile.sample_mask(test, len(recorded), f"{source}: test")
    origins = splits.Origins(
        None if user is None else splits.numbered(user, len(recorded), f"{source}: user", split_by in (None, "user")),
        datafile.recordings_of(recording, len(recorded), source),
    )
    split, split_by, held_out, of_division = splits.divide(codes, origins, marked, split_by, shares, split_seed, source)
    # Recordings may be numbered anew for each user.
    whole = origins.recording if split_by != "sample" and held_out != "user" else None
    class_list = _class_names(class_names, classes, source)
    for side, rows in split._asdict().items():
        if len(rows) and not recorded[rows].any():
            raise InputError(f"{source}: present is false for every view of the {side} samples.")
    warnings = [
        *data_checks.of_split(split, codes, class_list, whole, source),
        *of_division,
        *data_checks.of_split_settings(test is not None, *shares, split_seed, source),
    ]
    if held_out == "user" and user is not None:
        held_out = splits.named("user", np.ravel(user)[split.test])
    return Plan(split, codes, recorded, class_list, split_by, held_out, warnings)


def _recorded(present: ArrayLike | None, shape: tuple[int, ...], source: str) -> np.ndarray:
    if present is None:
        return np.ones(shape, bool)
    if np.shape(present) != shape:
        raise InputError(f"{source}: present has shape {np.shape(present)}; it must be (sample, receiver), {shape}.")
    return datafile.as_mask(np.asarray(present), f"{source}: present")


def _class_names(given: Sequence[str] | np.ndarray | None, classes: np.ndarray, source: str) -> tuple[str, ...]:
    if given is None or classes.dtype.kind in "US":
        return tuple(as_text(classes))
    names = as_text(given)
    if len(names) == len(classes):
        return tuple(names)
    if classes[0] >= 0 and classes[-1] < len(names):
        return tuple(names[index] for index in classes)
    raise InputError(f"{source}: class_names has {len(names)} names for {len(classes)} classes.")
