"""Names for the kinds of value that pass between the modules."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from jax.typing import ArrayLike

# Python's types cannot describe these four further.
Value: TypeAlias = Any  # of a setting: a number, a name, a tuple, None or a user's own object
PyTree: TypeAlias = Any  # nested containers of arrays
Json: TypeAlias = Any  # what `json` reads and writes
Numbers: TypeAlias = Any  # floats, NumPy arrays or traced values alike, for formulas that use only arithmetic

Array: TypeAlias = jax.Array | np.ndarray
Scalar: TypeAlias = float | jax.Array  # a setting's number, which is traced while a run trains


class Mean(NamedTuple):
    """A step metric whose rounds count unequally: the curve shows sum(weight * value) / sum(weight).

    Attributes:
        value: The round's scalar. It may be NaN where the weight is 0.
        weight: A scalar of at least 0.

    Examples:
        >>> from sweep_jax import Mean
        >>> metrics = {"loss_of_arrivals": Mean(value=0.7, weight=3)}  # three devices arrived in this round
    """

    value: ArrayLike
    weight: ArrayLike


Metrics: TypeAlias = Mapping[str, ArrayLike | Mean]
