"""Check the convergence bounds of coherence-aware FL against training runs, term by term.

fl-bound --snr_db=0,10,20,30       the terms along a swept setting
fl-bound --problem=fixed_mask      a problem on which the printed bound fails
fl-bound --problem=network         a real network, with estimated constants
fl-bound --bound=mine.py:Theorem2  your own bound
fl-bound --worst_case=60           a search for the problem that comes closest to breaking each bound
"""

from fl_jax.bounds import FL_BOUND, PRESETS, random_problems
from fl_jax.bounds.theory import HUNT
from sweep_jax.commands.bound import bound_command


def main() -> None:
    bound_command(FL_BOUND, __doc__, PRESETS, random_problems, HUNT)


if __name__ == "__main__":
    main()
