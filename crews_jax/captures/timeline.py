"""Where the captures of one recording lie in time. Loggers seldom start together."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from crews_jax.captures.readers.capture import COUNTER_SECONDS, UNIX_TIMES
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.recording import Interval, Recording

EDGE_SHARE = 0.1  # of a window, which may lie before a capture's first packet or after its last
_SLACK_SECONDS, _SAME_END_SECONDS = 2.0, 1.0


class Clock(NamedTuple):
    start: float  # the reading at the first packet
    seconds: float  # from there to the last
    is_shared: bool  # as in a `Capture`


class Timeline(NamedTuple):
    offsets: dict[int, float]  # of each capture's first packet, by its receiver's place
    unplaced: dict[int, str]  # why the other captures have none
    length: float
    zero: float  # what the intervals' own clock reads at the timeline's 0


def timeline_of(clocks: Mapping[int, Clock], recordings: Sequence[Recording], recipe: Recipe) -> Timeline:
    """The `recordings` are the intervals of one. Time 0 is the earliest packet, unless the manifest says otherwise."""
    first, unplaced = recordings[0], dict[int, str]()
    stated = {k: start for k, start in enumerate(first.began) if start is not None and k in clocks}
    if not clocks:
        return Timeline({}, {}, 0.0, 0.0)
    if stated:
        starts, origin = stated, min(stated.values()) if min(stated.values()) > UNIX_TIMES else 0.0
        reading = origin
    else:
        longest = max(clocks.values(), key=lambda clock: clock.seconds)
        slack = math.inf if first.is_steady else max(_SLACK_SECONDS, recipe.split_seconds or 0)
        starts = {k: lag for k, clock in clocks.items() if (lag := _lag(clock, longest, slack)) is not None}
        origin = min(starts.values())
        reading = longest.start + origin if longest.is_shared else 0.0
        for k in sorted(clocks.keys() - starts.keys()):
            unplaced[k] = (
                f"it is {longest.seconds - clocks[k].seconds:,.1f} s shorter than the longest capture, and their "
                "clocks do not tell whether it began late or ended early; say when each began in a column began_s"
            )
    offsets = {k: start - origin for k, start in starts.items()}
    length = max(offset + clocks[k].seconds for k, offset in offsets.items())
    intervals = [each.interval for each in recordings if each.interval]

    def covered(zero: float) -> float:
        return round(sum(max(min(end - zero, length) - max(start - zero, 0), 0) for start, end in intervals), 3)

    return Timeline(offsets, unplaced, length, max(reading, 0.0, key=covered) if intervals else 0.0)


def _lag(clock: Clock, longest: Clock, slack: float) -> float | None:
    """How much later than the longest capture this one began, if that can be told."""
    lag, shortfall = clock.start - longest.start, longest.seconds - clock.seconds
    if clock.is_shared and longest.is_shared and -clock.seconds < lag < longest.seconds:
        return lag
    # Counters that agree at the end run together. At the start they prove nothing, as a logger resets its board.
    if shortfall > _SLACK_SECONDS and abs(lag % COUNTER_SECONDS - shortfall) < _SAME_END_SECONDS:
        return lag % COUNTER_SECONDS
    return 0.0 if shortfall <= slack else None


def window_starts(interval: Interval | None, timeline: Timeline, recipe: Recipe) -> tuple[float, range]:
    """Window n of the range starts at the first number plus n hops, on the timeline. None leaves the interval."""
    seconds, (start, end) = recipe.split_seconds, interval or (0.0, math.inf)
    start, end = start - timeline.zero, end - timeline.zero
    if not seconds:
        return start, range(1)
    last = min(end - seconds + 1e-6, timeline.length - (1 - EDGE_SHARE) * seconds)
    return start, range(max(math.floor(-start / recipe.hop), 0), math.floor((last - start) / recipe.hop) + 1)
