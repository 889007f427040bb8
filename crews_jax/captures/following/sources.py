"""The bytes of a growing file or of standard input, without ever waiting for them."""

import functools
import itertools
import os
import queue
import threading
from pathlib import Path
from typing import NamedTuple, Protocol

PIECE_BYTES = 2**17


class Piece(NamedTuple):
    data: bytes
    is_first: bool = False  # of a file, which may have replaced another


class Source(Protocol):
    has_ended: bool

    def read(self) -> Piece: ...

    def backlog(self) -> tuple[Path, int, float] | None:
        """The file, with the size and the time of last change that it had when following began."""


class GrowingFile:
    """It may appear later, and a logger that starts again may replace it."""

    has_ended = False

    def __init__(self, path: Path) -> None:
        self._path, self._position, self._opening = path, 0, b""
        self._found = path.stat() if path.is_file() else None

    def backlog(self) -> tuple[Path, int, float] | None:
        return self._found and (self._path, self._found.st_size, self._found.st_mtime)

    def read(self) -> Piece:
        try:
            with self._path.open("rb") as file:
                if file.read(len(self._opening)) != self._opening or os.fstat(file.fileno()).st_size < self._position:
                    self._position, self._opening, self._found = 0, b"", None
                file.seek(self._position)
                before = self._found.st_size - self._position if self._found else 0
                data = file.read(min(before, PIECE_BYTES) if before > 0 else PIECE_BYTES)
        except FileNotFoundError:
            return Piece(b"")
        is_first, self._position = not self._position, self._position + len(data)
        self._opening += data[: 4096 - len(self._opening)]
        return Piece(data, is_first and bool(data))


class Pipe:
    def __init__(self) -> None:
        self.has_ended = False
        self.pieces: queue.Queue[bytes] = queue.Queue(256)  # the last is empty

    def backlog(self) -> None:
        return None

    def read(self) -> Piece:
        data = b""
        while len(data) < PIECE_BYTES and not self.pieces.empty():
            data += (more := self.pieces.get())
            self.has_ended = not more
        return Piece(data)


def pipes(count: int) -> list[Pipe]:
    """Each has all of standard input. A thread reads it, so that a logger is not held up by a window's answer."""
    copies = [Pipe() for _ in range(count)]

    def fill() -> None:
        for data in itertools.chain(iter(functools.partial(os.read, 0, PIECE_BYTES), b""), [b""]):
            for each in copies:
                each.pieces.put(data)

    threading.Thread(target=fill, daemon=True).start()
    return copies
