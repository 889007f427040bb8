"""One long recording to a sample for each of its windows or intervals, with all receivers on one timeline."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crews_jax.captures.norms import Norm, check
from crews_jax.captures.prepare.agreement import NO_NORMS, Norms, Seen
from crews_jax.captures.prepare.sample import make_sample, opened, with_view
from crews_jax.captures.readers.capture import CaptureError
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.recipes import view_of
from crews_jax.captures.recording import Fault, Kind, Recording
from crews_jax.captures.spectrogram import Spectrogram
from crews_jax.captures.streams import Stream, stream_of
from crews_jax.captures.timeline import EDGE_SHARE, Clock, Timeline, timeline_of, window_starts

MAX_VALUES = 2**27  # of one capture's windows; four hours of amplitudes with a window every half second
_LEAST_COVERED = 0.5  # of any window, between packets that have no long gap


class Rows(NamedTuple):
    """At least one row for each recording or interval."""

    x: np.ndarray  # (row, receiver, frame, bin)
    present: np.ndarray  # (row, receiver)
    seconds: np.ndarray  # (row,)
    start: np.ndarray  # (row,) in seconds, on the intervals' clock if there are any
    counts: list[int]  # of each recording's rows
    faults: list[Fault]
    formats: list[str]
    seen: list[Seen]
    clocks: dict[int, Clock] = {}  # of the captures that were cut


def make_rows(
    recordings: Sequence[Recording], receivers: tuple[str, ...], kind: Kind, recipe: Recipe, norms: Norms = NO_NORMS
) -> Rows:
    """Of one recording, or of its intervals. A capture that does not meet its receiver's norm is skipped."""
    first = recordings[0]
    if recipe.split_seconds is None and first.interval is None:
        one = make_sample(first, receivers, kind, recipe, norms)
        return Rows(one.x[None], one.present[None], np.array([one.seconds]), np.zeros(1), [1], *one[3:])
    faults, formats, seen, streams = list[Fault](), dict[int, str](), dict[int, Seen](), dict[int, Stream]()

    def report(k: int, cause: str, skipped: bool = True) -> None:
        faults.append(Fault(first.name, receivers[k], first.paths[k] or "", cause, skipped))

    for k, (receiver, path) in enumerate(zip(receivers, first.paths, strict=True)):
        try:
            capture, seen[k] = opened(path, receiver, recipe)
            stream = stream_of(capture, recipe, norms.get(receiver, Norm()).transmitter, receiver)
            if recipe.hop and first.interval is None:
                _check_count(stream.time[-1] / recipe.hop, recipe)
            streams[k], formats[k] = stream, capture.format
        except CaptureError as error:
            report(k, error.cause)
    clocks = {k: stream.clock for k, stream in streams.items()}
    timeline = timeline_of(clocks, recordings, recipe)
    for k, cause in timeline.unplaced.items():
        report(k, cause)
    try:
        source, start, seconds = _cuts(recordings, timeline, recipe)
    except CaptureError as error:
        for k in timeline.offsets:
            report(k, error.cause)
        source, start, seconds = _cuts(recordings, timeline := Timeline({}, {}, 0.0, 0.0), recipe)

    x = np.zeros((len(source), len(receivers), recipe.frames, recipe.bins), np.float32)
    present = np.zeros(x.shape[:2], bool)
    for k, offset in timeline.offsets.items():
        norm, causes, remarks, slowest = norms.get(receivers[k], Norm()), Counter[str](), dict[str, None](), None
        for row in range(len(source)):
            try:
                _require_window(recordings[source[row]], seconds[row])
                view = window_view(streams[k], start[row] - offset, seconds[row], recipe, norm)
            except CaptureError as error:
                causes[error.cause] += 1
                continue
            x[row, k], present[row, k], slowest = view.x, True, min(slowest or view, view, key=lambda v: v.reach_hz)
            remarks |= dict.fromkeys(view.remarks)
        if slowest is None:
            report(k, _why_none(causes, clocks[k], timeline, first, recipe))
            continue
        seen[k] = with_view(seen[k], slowest)
        if causes:
            left_out = f"{causes.total():,} of its {len(source):,} windows were left out: {causes.most_common(1)[0][0]}"
            is_lost = not np.logical_or.reduceat(present[:, k], np.unique(source, return_index=True)[1]).all()
            report(k, left_out, skipped=is_lost)
        for remark in remarks:
            report(k, remark, skipped=False)
    rows = slice(None if first.interval else np.flatnonzero(present.any(axis=1)).max(initial=0) + 1)
    used, counts = (
        [formats[k] for k in np.flatnonzero(present.any(axis=0)).tolist()],
        np.bincount(source[rows]).tolist(),
    )
    arrays = x[rows], present[rows], seconds[rows], (start[rows] + timeline.zero).round(6)
    return Rows(*arrays, counts, faults, used, list(seen.values()), clocks)


def window_view(stream: Stream, start: float, seconds: float, recipe: Recipe, norm: Norm) -> Spectrogram:
    """The sample of so many seconds from `start`, on the stream's own time."""
    if start + EDGE_SHARE * seconds < stream.time[0] or start + (1 - EDGE_SHARE) * seconds > stream.time[-1]:
        raise CaptureError("the capture begins later or ends sooner")
    view = view_of(packets := stream.between(start, start + seconds), recipe)
    if view.seconds - packets.time[0] - view.silence < _LEAST_COVERED * min(seconds, recipe.seconds or seconds):
        raise CaptureError("no packets for most of a window")
    check(view, norm, recipe)
    return view


def _cuts(recordings: Sequence[Recording], timeline: Timeline, recipe: Recipe) -> tuple[np.ndarray, ...]:
    """Each row's recording, start and length. A recording with no room for a window has one row, of length 0."""
    grids = [window_starts(each.interval, timeline, recipe) for each in recordings]
    _check_count(sum(len(numbers) for _, numbers in grids), recipe)
    rows = []
    for at, (each, (start, numbers)) in enumerate(zip(recordings, grids, strict=True)):
        seconds = recipe.split_seconds or np.ptp(each.interval or 0)
        rows += [(at, start + n * recipe.hop, seconds) for n in numbers] or [(at, start, 0.0)]
    return tuple(map(np.array, zip(*rows, strict=True)))


def _check_count(windows: float, recipe: Recipe) -> None:
    if windows * recipe.frames * recipe.bins > MAX_VALUES:
        raise CaptureError(f"too long, or its clock jumps: {windows:,.0f} windows of {recipe.frames} frames")


def _require_window(recording: Recording, seconds: float) -> None:
    if not seconds:
        where = "an interval is shorter than a window, or lies outside the captures"
        raise CaptureError(where if recording.interval else "the capture begins later or ends sooner")


def _why_none(causes: Counter[str], clock: Clock, timeline: Timeline, first: Recording, recipe: Recipe) -> str:
    cause, seconds = causes.most_common(1)[0][0], recipe.split_seconds or 0
    if clock.seconds < (1 - EDGE_SHARE) * seconds:
        return f"too short: it lasts {clock.seconds:.2f} s, and a window {seconds:g} s"
    if first.interval and first.interval.start - timeline.zero > timeline.length:
        return f"its intervals begin at {first.interval.start:,.1f} s, and the captures last {timeline.length:,.1f} s"
    return f"in each window of {seconds:g} s: {cause}" if seconds else f"in each interval: {cause}"
