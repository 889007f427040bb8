"""Figures and tables that go into a paper as they are. `sweep-report` makes both from flags."""

from sweep_jax.paper.cells import Comparison, compare
from sweep_jax.paper.figure import plot
from sweep_jax.paper.tables import table

__all__ = ["Comparison", "compare", "plot", "table"]
