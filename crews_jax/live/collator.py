"""Eq 3 for streams: a window is classified once every receiver has passed it, or a deadline after the first has."""

import contextlib
import datetime
import math
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from crews_jax.inference.export import server_inputs
from crews_jax.inference.predictor import Predictor
from sweep_jax.store import files

AHEAD = 256  # the most windows that a receiver may have waiting for the others
_CATCHING_UP_SECONDS = 10.0  # for a word from one that works through old packets
_STALLED_SECONDS = 30.0
Features = dict[int, np.ndarray]  # z (1, ...) by the receiver's place, in their order of arrival


class Collator:
    """A receiver that misses a deadline is not waited for again until it has caught up."""

    def __init__(self, names: Mapping[int, str], deadline: float, log: Callable[[str], None]) -> None:
        self.first = 0  # the earliest window that is still open
        self._names, self._deadline, self._log = names, deadline, log
        self._open: dict[int, tuple[float, Features]] = {}  # with the time at which each was first heard of
        self._frontiers = dict.fromkeys(names, 0)
        self._awaited = set(names)
        self._silent, self._late = set[int](), set[int]()  # as far as the log has said
        self._closed_at = time.monotonic()
        self._busy_until = dict.fromkeys(self._frontiers, -math.inf)

    def has_room(self, k: int) -> bool:
        return sum(k in features for _, features in self._open.values()) < AHEAD

    def add(self, k: int, z: Mapping[int, np.ndarray], frontier: int, is_behind: bool) -> None:
        now, in_time = time.monotonic(), {number: each for number, each in z.items() if number >= self.first}
        for number, each in in_time.items():
            self._open.setdefault(number, (now, {}))[1][k] = each
        if in_time and k in self._silent:
            self._log(f"Receiver {self._names[k]} takes part.")
            self._silent.remove(k)
            self._late.discard(k)
        if self._frontiers[k] < frontier >= self.first:  # it has caught up, if only just after a window closed
            self._awaited.add(k)
        elif 0 < self._frontiers[k] < frontier < self.first and not is_behind:
            self._note_late(k, frontier)
        self._frontiers[k] = frontier
        self._busy_until[k] = now + _CATCHING_UP_SECONDS if is_behind else -math.inf

    def _note_late(self, k: int, frontier: int) -> None:
        """A receiver whose clock ran ahead must not silence the others once it has left."""
        if not self._open and time.monotonic() - self._closed_at > _STALLED_SECONDS:
            self._log(f"Going back to the time of receiver {self._names[k]}, as none that was ahead is left.")
            self.first, self._closed_at = frontier, time.monotonic()
        elif k not in self._late:
            self._log(f"Receiver {self._names[k]} is too late to be used. Check its clock, or raise --window.")
            self._late.add(k)

    def closed(self, is_last: bool = False) -> Iterator[tuple[int, Features]]:
        """The windows that need wait no longer, in their order."""
        while self._open:
            now, (heard, features) = time.monotonic(), self._open[number := min(self._open)]
            missing = [k for k in sorted(self._awaited) if self._frontiers[k] <= number]
            if not is_last and any(now < max(heard + self._deadline, self._busy_until[k]) for k in missing):
                return
            for k in () if is_last else missing:
                if k not in self._silent:
                    self._log(f"Receiver {self._names[k]} is silent or late, and the answers go on without it.")
                self._silent.add(k)
                self._awaited.remove(k)
            del self._open[number]
            self.first, self._closed_at = number + 1, now
            yield number, features


class Answers(contextlib.AbstractContextManager):
    """Each window's answer, printed and added to predictions.csv at once."""

    def __init__(self, model: Predictor, hop: float, recording: str, out: Path) -> None:
        self.count, self._model, self._hop, self._recording = 0, model, hop, recording
        self._file = (out / "predictions.csv").open("a", encoding="utf-8")

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def add(self, number: int, features: Features) -> None:
        inputs = server_inputs({k + 1: z for k, z in features.items()}, self._model.card["receivers"])
        start, heard = np.array([number * self._hop]), np.array([len(features)])
        row = self._model.table([self._recording], self._model.fuse(*inputs), heard, start)
        row["time"] = clock = datetime.datetime.fromtimestamp(start[0]).astimezone().isoformat(timespec="milliseconds")
        self._file.write(files.csv_text(row, header=not self.count))
        self._file.flush()
        answer, self.count = row["prediction"][0], self.count + 1
        print(f"{clock} {answer} {row[f'p_{answer}'][0]:.3f} from {len(features)}", flush=True)
