"""Subsets of receivers as rows of a boolean matrix (subset, receiver), and probability laws over them."""

import jax
import jax.numpy as jnp
import numpy as np

MAX_ENUMERATED = 12  # receivers; 4,096 subsets


def all_subsets(receivers: int) -> np.ndarray:
    """All 2^K subsets. Bit k of a row's number says whether receiver k is in it, so row 0 is the empty set."""
    return (np.arange(2**receivers)[:, None] >> np.arange(receivers) & 1).astype(bool)


def independent_law(presence: jax.Array) -> jax.Array:
    """P(A) = prod_{k in A} p_k prod_{k not in A} (1 - p_k), for each row of `all_subsets`."""
    return jnp.where(all_subsets(len(presence)), presence, 1 - presence).prod(axis=1)


def observed_law(present: jax.Array) -> jax.Array:
    """The share of the rounds of `present` (round, receiver) that equal each row of `all_subsets`."""
    rounds, receivers = present.shape
    numbers = (present * 2 ** jnp.arange(receivers)).sum(axis=1)
    return jnp.bincount(numbers, length=2**receivers) / rounds


def distinct(members: np.ndarray) -> np.ndarray:
    """The non-empty rows, each once, in their first order."""
    rows = members[np.sort(np.unique(members, axis=0, return_index=True)[1])]
    return rows[rows.any(axis=1)]


def prefixes(orders: np.ndarray) -> np.ndarray:
    """The first 1, 2, ..., K receivers of each row of `orders` (order, place), as (order x K, receiver)."""
    receivers = orders.shape[1]
    return (orders.argsort(axis=1)[:, None] <= np.arange(receivers)[:, None]).reshape(-1, receivers)


def pattern(row: np.ndarray) -> str:
    """A subset as text, such as 101100, with receiver 1 first."""
    return "".join("1" if member else "0" for member in row)
