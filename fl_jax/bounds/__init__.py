"""The convergence bounds of coherence-aware FL, checked numerically: `sweep(FL_BOUND, grid(PRESETS[name], ...))`."""

from fl_jax.bounds.check import FL_BOUND
from fl_jax.bounds.config import FLBoundConfig
from fl_jax.bounds.presets import PRESETS, random_problems

__all__ = ["FL_BOUND", "PRESETS", "FLBoundConfig", "random_problems"]
