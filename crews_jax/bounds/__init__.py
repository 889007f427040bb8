"""The convergence bounds of CREWS, checked numerically: `sweep(CREWS_BOUND, grid(PRESETS["quadratic"], ...))`."""

from crews_jax.bounds.check import CREWS_BOUND
from crews_jax.bounds.config import CrewsBoundConfig
from crews_jax.bounds.presets import PRESETS, random_problems

__all__ = ["CREWS_BOUND", "PRESETS", "CrewsBoundConfig", "random_problems"]
