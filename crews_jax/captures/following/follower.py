"""One receiver's windows as they fill. Window n begins at n hops of Unix time, so all receivers cut alike."""

import math
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crews_jax.captures.following.recent import Latest, Recent
from crews_jax.captures.following.sources import PIECE_BYTES, Source
from crews_jax.captures.norms import Norm
from crews_jax.captures.prepare.findings import kind_of
from crews_jax.captures.prepare.windows import window_view
from crews_jax.captures.readers.capture import UNIX_TIMES, CaptureError
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.streams import stream_of
from crews_jax.captures.timeline import EDGE_SHARE
from sweep_jax import InputError

_DRIFT = 1e-4  # the most by which a counter is drawn to the computer's clock; crystals err by less
_LONGEST_GAP_SECONDS = 60.0  # a counter that jumps further may belong to a board that has started again


class Progress(NamedTuple):
    views: dict[int, np.ndarray]  # (frame, bin), by the window's number
    frontier: int  # no earlier window is still to come; 0 before the first packet
    is_behind: bool  # more bytes may be waiting


def require_windows(recipe: Recipe) -> float:
    """A window's seconds."""
    if not recipe.split_seconds:
        raise InputError("--follow needs --split_seconds, since this model was trained on whole recordings.")
    if recipe.packet_hz:
        raise InputError("--follow needs the captures' own clocks, which --packet_hz passes over.")
    return recipe.split_seconds


class Follower:
    """A capture without Unix times is dated by its file's last change, and otherwise by when its first bytes come.

    Args:
        began: The Unix time of the first packet, if the user has said it.
        present: The Unix time of a packet that arrives now.
    """

    def __init__(
        self,
        source: Source,
        receiver: str,
        recipe: Recipe,
        norm: Norm,
        log: Callable[[str], None],
        began: float | None = None,
        present: Callable[[], float] = time.time,
    ) -> None:
        self.has_ended, self.reached = False, -math.inf  # the Unix time of its last packet
        self._source, self._receiver, self._recipe, self._norm, self._log = source, receiver, recipe, norm, log
        self._seconds, self._began, self._present = require_windows(recipe), began, present
        self._remarks, self._frontier = Counter[str](), 0
        self._begin()

    def _begin(self) -> None:
        self._recent, self._position = Recent(self._recipe, self._remark), 0
        self._latest: Latest | None = None
        self._offset: float | None = None  # from the logger's clock to Unix time
        self._dated_end: tuple[int, float] | None = None  # the backlog's last stretch, and its offset

    def poll(self, first: int = 0, is_last: bool = False) -> Progress:
        """Read one piece, and give the windows from number `first` that it completes."""
        views: dict[int, np.ndarray] = {}
        if self.has_ended:
            return Progress(views, self._frontier, False)
        data, is_first = self._source.read()
        if is_first and self._position:
            self._began = None
            self._begin()
        backlog = self._source.backlog()
        is_old, self._position = bool(backlog and self._position < backlog[1]), self._position + len(data)
        self.has_ended = is_last or self._source.has_ended
        try:
            decoded = self._recent.feed(data, math.inf if is_old else _LONGEST_GAP_SECONDS) if data else ()
            for latest in {each.stretch: each for each in decoded}.values():
                self._date(latest, backlog if is_old else None)
                views |= self._windows(latest.reached, first)
            if self.has_ended and self._latest:
                capture = self._latest.capture
                views |= self._windows(capture.origin + capture.time.max() + EDGE_SHARE * self._seconds, first)
            elif self.has_ended:
                self._recent.require_recognised()
        except CaptureError as error:
            self._log(f"Receiver {self._receiver} cannot be followed: {error.cause}.")
            self.has_ended = True
        return Progress(views, self._frontier, (is_old or len(data) >= PIECE_BYTES) and not self.has_ended)

    def _date(self, latest: Latest, backlog: tuple[Path, int, float] | None) -> None:
        earlier, self._latest, capture = self._latest, latest, latest.capture
        if earlier and earlier.stretch == latest.stretch and self._offset is not None:
            if self._offset and not backlog:
                most = _DRIFT * (latest.reached - earlier.reached)
                self._offset += float(np.clip(time.time() - latest.reached - self._offset, -most, most))
        elif self._began is not None and not latest.stretch:
            self._offset = self._began - capture.origin
        elif capture.clock_is_shared and capture.origin > UNIX_TIMES:
            self._offset = 0.0
        elif backlog:
            stretch, offset = self._dated_end = self._dated_end or self._end_of(*backlog)
            self._offset = offset if stretch == latest.stretch else None
        else:
            self._offset = self._present() - capture.origin - capture.time.max()
        if self._offset is None:
            self._remark("its clock has started again, and what came before that cannot be dated")
        else:
            self.reached = latest.reached + self._offset

    def _end_of(self, path: Path, size: int, changed: float) -> tuple[int, float]:
        """Read the backlog through once, in the same pieces, for its clock's last reading."""
        recent, end = Recent(self._recipe, lambda text: None), (0, 0.0)
        with path.open("rb") as file:
            while data := file.read(min(size - file.tell(), PIECE_BYTES)):
                for latest in recent.feed(data):
                    end = latest.stretch, changed - latest.capture.origin - latest.capture.time.max()
                    recent.forget(latest, latest.reached)
        return end

    def _windows(self, reading: float, first: int) -> dict[int, np.ndarray]:
        assert self._latest
        capture, hop, views = self._latest.capture, self._recipe.hop, {}
        if (offset := self._offset) is None:
            self._recent.forget(self._latest, reading)
            return {}
        earliest = math.ceil((capture.origin + offset - EDGE_SHARE * self._seconds) / hop)
        frontier = math.floor((reading + offset - self._seconds) / hop) + 1
        due, stream = range(max(self._frontier, first, earliest), frontier), None
        for number in due:
            try:
                stream = stream or stream_of(capture, self._recipe, self._norm.transmitter, self._receiver)
                start = number * hop - offset - stream.start
                views[number] = window_view(stream, start, self._seconds, self._recipe, self._norm).x
            except CaptureError as error:
                self._remark(error.cause)
        self._frontier = max(self._frontier, frontier)
        self._recent.forget(self._latest, frontier * hop - offset)
        return views

    def _remark(self, cause: str) -> None:
        """The 1st, 2nd, 4th, 8th... time, so that a day of one fault fills no disk."""
        self._remarks[kind := kind_of(cause)] += 1
        if (count := self._remarks[kind]).bit_count() == 1:
            self._log(f"Receiver {self._receiver} gives no window: {cause}{f' ({count:,} times)' * (count > 1)}.")
