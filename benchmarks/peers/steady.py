"""The time of a round without what comes before and after the rounds. It imports neither JAX nor PyTorch."""

from collections.abc import Callable


def seconds_a_round(seconds_of: Callable[[int], float], rounds: int) -> float:
    """From the difference between a long call and one of a single round.

    The long one grows until it takes twice as long, as noise in the fixed cost would otherwise swamp the difference.
    """
    single = min(seconds_of(1) for _ in range(2))
    while (longer := seconds_of(1 + rounds)) < 2 * single:
        rounds *= 2
    return (longer - single) / rounds
