"""How a run ended, if it has, and what a run with a target records of it."""

import numpy as np
from numpy.typing import ArrayLike

OK, DIVERGED, STOPPED, PRUNED, UNFINISHED = "ok", "diverged", "stopped", "pruned", "unfinished"
CUT_SHORT = (STOPPED, PRUNED, UNFINISHED)  # sound so far, and without a last round

TARGETED = "test_accuracy"
TO_TARGET = "_to_target"
SPENT = ("slots", "total_slots", "seconds", "wall_seconds", "joules")  # each is given to the target, if a run has it


def meets(values: ArrayLike, target: float | None) -> np.ndarray:
    """Whether each is at least the target. In float32, 9 of 10 is less than 0.9."""
    return np.asarray(values) >= (np.inf if target is None else target - 2e-7 * abs(target))
