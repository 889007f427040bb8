"""The latest packets of a capture. Their bytes are decoded anew as more come, by the readers of whole files."""

import dataclasses
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crews_jax.captures.opening import format_for
from crews_jax.captures.readers.capture import COUNTER_SECONDS, Capture, CaptureError
from crews_jax.captures.readers.clock import restarts
from crews_jax.captures.readers.reader import Format, checked
from crews_jax.captures.recipe import Recipe

_MAX_PREAMBLE = 2**20  # bytes before the first packet
_MAX_STALLED = 2**18  # bytes that bring no later packet
_UNCONFIRMED = 2  # the last packets, whose times may yet turn out to be stray


class Latest(NamedTuple):
    capture: Capture  # with an origin that does not wrap
    reached: float  # the clock's reading up to which it is sure
    stretch: int  # how often the clock has started again


class Recent:
    def __init__(self, recipe: Recipe, log: Callable[[str], None]) -> None:
        self._recipe, self._log = recipe, log
        self._format: Format | None = None
        self._header = self._unframed = b""
        self._pieces: deque[tuple[bytes, float]] = deque()  # of whole records, with the reading that each reached
        self._origin: float | None = None
        self._stretch = self._stalled = 0

    def forget(self, latest: Latest, reading: float) -> None:
        """Drop the bytes that end before this reading of the `latest` clock, but for the last of them."""
        while latest.stretch == self._stretch and len(self._pieces) > 2 and self._pieces[1][1] < reading:
            self._pieces.popleft()

    def feed(self, data: bytes, longest_gap: float = np.inf) -> Iterator[Latest]:
        """A counter that steps back, or forward by more than the `longest_gap`, has started again."""
        self._unframed += data
        if not (self._format or self._recognise()):
            return
        end = self._end_of_records(self._unframed)
        waiting, self._unframed = [self._unframed[:end]] * bool(end), self._unframed[end:]
        while waiting:
            piece = waiting.pop()
            try:
                capture = self._decoded(b"".join([self._header, *(each for each, _ in self._pieces), piece]))
            except CaptureError as error:
                self._stall(piece, error.cause)
                continue
            sure = capture.time[: max(len(capture.time) - _UNCONFIRMED, 1)]
            if len(restarts(sure)) or (not capture.clock_is_shared and np.diff(sure).max(initial=0) > longest_gap):
                waiting += self._around_restart(piece)
                continue
            capture = self._unwrapped(capture)
            if (reached := capture.origin + sure.max()) <= (self._pieces[-1][1] if self._pieces else -np.inf):
                self._stall(piece, "it brings no new packets")
                continue
            self._pieces.append((piece, reached))
            self._stalled = 0
            yield Latest(capture, reached, self._stretch)

    def _recognise(self) -> bool:
        """A header is known only once a packet follows it."""
        try:
            found = format_for(self._unframed, self._recipe)
            if found.whole:
                start, end = found.whole(self._unframed)
                _read(found, self._unframed[:end])
        except CaptureError:
            if len(self._unframed) > _MAX_PREAMBLE:
                raise
            return False
        if not found.whole:
            raise CaptureError("its reader takes only whole files; one of your own needs an attribute whole")
        self._format, self._header, self._unframed = found, self._unframed[:start], self._unframed[start:]
        return True

    def require_recognised(self) -> None:
        """At the end of a capture, raise the cause for which nothing of it could be read."""
        if not self._format and self._unframed:
            _read(format_for(self._unframed, self._recipe), self._unframed)

    def _end_of_records(self, data: bytes) -> int:
        assert self._format and self._format.whole
        return max(self._format.whole(self._header + data)[1] - len(self._header), 0) if data else 0

    def _decoded(self, data: bytes) -> Capture:
        assert self._format
        return _read(self._format, data)

    def _unwrapped(self, capture: Capture) -> Capture:
        is_continued = self._origin is not None and not capture.clock_is_shared
        turns = round(((self._origin or 0) - capture.origin) / COUNTER_SECONDS) if is_continued else 0
        self._origin = capture.origin + turns * COUNTER_SECONDS
        return dataclasses.replace(capture, origin=self._origin)

    def _around_restart(self, piece: bytes) -> list[bytes]:
        """What to try next, the earlier half last. The halving ends at one record, where a new stretch begins."""
        if half := self._end_of_records(piece[: len(piece) // 2]):
            return [piece[half:], piece[:half]]
        self._pieces.clear()
        self._origin, self._stretch = None, self._stretch + 1
        return []

    def _stall(self, piece: bytes, cause: str) -> None:
        """A few records may be unreadable alone, so they are kept for a while."""
        self._pieces.append((piece, self._pieces[-1][1] if self._pieces else -np.inf))
        self._stalled += len(piece)
        if self._stalled > _MAX_STALLED:
            self._log(cause)
            self._pieces.clear()
            self._stalled = 0


def _read(format: Format, data: bytes) -> Capture:
    if not data:
        raise CaptureError("it has no whole packet")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "capture")).write_bytes(data)
        return checked(format.read(path, data))
