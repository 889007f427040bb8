"""Cross-validation: which samples a fold tests on."""

import numpy as np

from sweep_jax import InputError


def fold_of_samples(label: np.ndarray, groups: np.ndarray | None, folds: int, seed: int, what: str) -> np.ndarray:
    """Each sample's fold, (sample,). The samples of one of the `groups`, such as a recording, share theirs.

    The groups are shuffled, sorted by their first class, and dealt out in turn, so that each fold has every class.
    """
    _, first, numbers = np.unique(
        np.arange(len(label)) if groups is None else groups, return_index=True, return_inverse=True
    )
    if folds > len(first):
        raise InputError(f"--folds={folds}: there are only {len(first):,} {what}.")
    shuffled = np.random.default_rng(seed).permutation(len(first))
    order = shuffled[np.argsort(label[first][shuffled], kind="stable")]
    return (np.argsort(order) % folds)[numbers]


def fold_of_users(user: np.ndarray, folds: int | None, source: str) -> np.ndarray:
    """Each sample's fold, (sample,). The users are dealt out in sorted order; by default each is a fold."""
    known, numbers = np.unique(user, return_inverse=True)
    if not 2 <= (folds or len(known)) <= len(known):
        raise InputError(f"--fold_by=user needs at least {folds or 2} users, and {source} has {len(known)}.")
    return numbers % (folds or len(known))
