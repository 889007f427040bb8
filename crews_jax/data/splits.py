"""What is held out. A model that has seen a person, or a part of a recording, scores too well on the rest."""

import contextlib
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sweep_jax import InputError
from sweep_jax.errors import some_of
from sweep_jax.store import datafile
from sweep_jax.store.names import as_names, require_one_spelling

SPLITS = ("user", "recording", "sample")


class Origins(NamedTuple):
    """Where each sample came from, as numbers (sample,). None where that is not known."""

    user: np.ndarray | None
    recording: np.ndarray | None


class Division(NamedTuple):
    rows: datafile.Split
    split_by: str  # what was drawn whole
    held_out: str  # the largest thing that the test set shares with no other
    warnings: list[str]


def numbered(names: ArrayLike, samples: int, what: str, decides: bool = True) -> np.ndarray:
    """(sample,): a number for each name, in sorted order. Names that decide a split must have one spelling each."""
    values = datafile.per_sample(np.asarray(names), samples, what)
    if decides:
        require_one_spelling(values, what)
    return np.unique(values, return_inverse=True)[1]


def named(kind: str, tested: np.ndarray) -> str:
    """Such as "user ann, bob", from the values (sample,) of the test samples."""
    return f"{kind} {some_of(as_names(np.unique(tested)), 8)}"


def is_apart(group: np.ndarray | None, tested: np.ndarray) -> bool:
    """Whether no `group` (sample,) has samples both among the `tested` (sample,) and among the others."""
    return group is not None and not np.intersect1d(group[tested], group[~tested]).size


def spans_users(label: np.ndarray, user: np.ndarray) -> bool:
    """Whether most classes have several users. They have not where the task is to tell who someone is."""
    users_of_class = np.unique(np.unique(np.stack([label, user]), axis=1)[0], return_counts=True)[1]
    return bool(2 * (users_of_class > 1).sum() > len(users_of_class))


def divide(
    label: np.ndarray,
    origins: Origins,
    marked: np.ndarray | None,
    split_by: str | None,
    shares: tuple[float, float],
    seed: int,
    source: str,
) -> Division:
    """Test on the `marked` samples or on a random share, and draw a share of the rest for validation.

    Without `split_by`, whole users are drawn if there are enough, and else whole recordings. Beside a marked test set
    that shares its users with training, validation does so too, since it stands in for the test.
    """
    (user, recording), (test_share, validation_share), warnings = origins, shares, []
    everything, validated = np.arange(len(label)), None
    if user is not None and split_by in (None, "user"):
        if marked is None and (drawn := _of_some_users(label, user, everything, test_share, seed)).size:
            marked = np.isin(everything, drawn)
        if marked is None and split_by:
            raise InputError(f"--split_by=user: most classes of {source} have only one user, so none can be held out.")
        if marked is None:
            warnings.append(
                f"{source}: most classes have only one user, so the test samples are of people whom training has seen."
            )
        elif split_by or is_apart(user, marked):
            drawn = _of_some_users(label, user, everything[~marked], validation_share, seed + 1)
            split_by, validated = "user", np.isin(everything, drawn)
            if validation_share and not drawn.size:
                warnings.append(f"{source}: too few users are left to validate on, so validation shares its users.")
    split_by = split_by or ("sample" if recording is None else "recording")
    whole = None if split_by == "sample" else recording
    rows = datafile.split_samples(label, marked, test_share, validation_share, seed, source, whole, validated)
    apart = (name for name, group in origins._asdict().items() if is_apart(group, np.isin(everything, rows.test)))
    return Division(rows, split_by, next(apart, "sample"), warnings)


def _of_some_users(label: np.ndarray, user: np.ndarray, pool: np.ndarray, share: float, seed: int) -> np.ndarray:
    """The samples of about `share` of the pool's users, or none if it has too few."""
    if share and len(pool) and spans_users(label[pool], user[pool]):
        with contextlib.suppress(InputError):
            return pool[datafile.split_samples(label[pool], None, share, 0, seed, "", user[pool]).test]
    return pool[:0]
