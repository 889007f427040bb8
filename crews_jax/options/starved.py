"""`--alignment=starved`: pull each encoder only as far as it is starved, and towards those that are not."""

import jax


def by_starvation(count: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Shares c_k / sum_j c_j of the consensus, and pulls 1 - c_k / max_j c_j.

    Receivers that arrive equally often are left alone, so encoders of unlike sensors can stay unlike.
    """
    count = count + 1.0
    return count / count.sum(), 1 - count / count.max()
