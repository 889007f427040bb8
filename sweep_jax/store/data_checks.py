"""What a user should know about their data before they trust a score on it. Each function returns warnings."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from sweep_jax.errors import InputError, some_of
from sweep_jax.store.datafile import DEFAULT_TEST_FRACTION, Split
from sweep_jax.store.names import NO_VALUE, as_text

_MANY_CLASSES, _FEW_SAMPLES = 10, 5
_SPLIT = re.compile(r"(is|in)?(test|train|val|valid|validation|hold_?out|held_?out|split|fold)(s|ing|set|mask|idx)?")
_OF_SAMPLES = re.compile(r".*(idx|ids|index|indices|inds|rows)|[xy]|labels?|data|images")


def unread_arrays(arrays: Mapping[str, np.ndarray], read: Collection[str], source: str, splits: bool) -> list[str]:
    """Name the arrays that are not in `read`. If the command `splits` at random, refuse one that looks like a split."""
    unread = [name for name in arrays if name not in (*read, "format_version")]
    for name in unread if splits else ():
        words = re.split(r"[\W_\d]+", name)
        fits = len(arrays["x"]) in arrays[name].shape or any(map(_OF_SAMPLES.fullmatch, words))
        if fits and any(map(_SPLIT.fullmatch, words)):
            raise InputError(
                f"{source}: the array {name} looks like a split, which a random one would replace. Save it as an "
                "array named test that is true for each test sample, or remove it."
            )
    return [f"{source}: these arrays are not used: {some_of(unread, 20)}."] if unread else []


def of_labels(label: np.ndarray, classes: np.ndarray, source: str) -> list[str]:
    """`label` holds each sample's place in `classes`."""
    if classes.dtype.kind in "US":
        blank = [name for name in as_text(classes) if not name.strip() or NO_VALUE.fullmatch(name.strip())]
        return [f"{source}: the label {name!r} is trained as a class, though it seems to mean none." for name in blank]
    is_numbering = classes[0] in (0, 1) and classes[-1] - classes[0] == len(classes) - 1
    if len(classes) <= _MANY_CLASSES or (is_numbering and np.bincount(label).min() >= _FEW_SAMPLES):
        return []
    return [
        f"{source}: label holds {len(classes):,} whole numbers from {classes[0]:,} to {classes[-1]:,}, and each is "
        "trained as a class of its own. If they are quantities, this is no regression, and accuracy says little."
    ]


def of_split(
    split: Split, label: np.ndarray, names: Sequence[str], recording: np.ndarray | None, source: str
) -> list[str]:
    """Classes that only one side has, and recordings that both have."""
    found, trained = [], label[split.train]
    for side, rows in (("test", split.test), ("validation", split.validation)):
        if len(unseen := np.setdiff1d(label[rows], trained)):
            found.append(
                f"{source}: the {side} set has classes that the training set lacks, and no model can get those right: "
                f"{some_of(names[code] for code in unseen)}."
            )
        if len(rows) and len(untested := np.setdiff1d(trained, label[rows])):
            found.append(
                f"{source}: the {side} set lacks {len(untested):,} of the {len(names):,} classes, so its accuracy says "
                f"nothing of them: {some_of(names[code] for code in untested)}."
            )
    if recording is not None and len(both := np.intersect1d(recording[split.train], recording[split.test])):
        found.append(
            f"{source}: {len(both):,} recordings have samples in both the training and the test set, which can "
            "inflate the accuracy."
        )
    return found


def of_split_settings(
    is_marked: bool, test_fraction: float, validation_fraction: float, split_seed: int, source: str
) -> list[str]:
    """The settings of a random split that a marked test set leaves idle."""
    found = []
    if is_marked and test_fraction != DEFAULT_TEST_FRACTION:
        found.append(f"--test_fraction has no effect, as the test set of {source} is fixed.")
    if is_marked and split_seed:
        effect = "moves only the validation samples" if validation_fraction else "has no effect"
        found.append(f"--split_seed {effect}, as the test set of {source} is fixed.")
    return found
