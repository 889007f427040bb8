"""Recognition that never stops: in one process, or with a server whose edges send each window's features unasked."""

import functools
import sys
import time
from collections.abc import Callable, Mapping

import jax
import numpy as np

from crews_jax.captures.following.follower import Follower, Progress
from crews_jax.inference.predictor import Predictor
from crews_jax.live import magnitudes
from crews_jax.live.collator import AHEAD, Answers, Collator, Features
from crews_jax.live.serving import roster_for, serving_hello
from crews_jax.live.transport import Hub, Line
from crews_jax.live.wire import Message, RefusedError

POLL_SECONDS = 0.05
WINDOWS_AT_ONCE = 64  # in a message


def encoded(model: Predictor, k: int, progress: Progress) -> dict[int, np.ndarray]:
    """One window at a time, so that one compiled program serves."""
    return {n: np.asarray(model.encode(k + 1, x[None].astype(np.float32))) for n, x in progress.views.items()}


def follow(
    model: Predictor,
    followers: Mapping[int, Callable[..., Follower]],
    collator: Collator,
    answers: Answers,
    idle_seconds: float,
) -> None:
    """Until every capture has ended, or none has grown for `idle_seconds`."""
    grown_at = time.monotonic()

    def present() -> float:
        """By the other receivers, so that a replay may run faster than time does."""
        reached = max(each.reached for each in running.values())
        return max(reached + time.monotonic() - grown_at, time.time())

    running = {k: follower(present=present) for k, follower in followers.items()}
    while not all(each.has_ended for each in running.values()):
        is_last, is_busy = time.monotonic() - grown_at > idle_seconds, False
        for k, follower in running.items():
            if is_last or collator.has_room(k):
                before, progress = follower.reached, follower.poll(collator.first, is_last)
                frontier = sys.maxsize if follower.has_ended else progress.frontier
                collator.add(k, encoded(model, k, progress), frontier, progress.is_behind)
                is_busy |= progress.is_behind
                grown_at = time.monotonic() if progress.is_behind or follower.reached != before else grown_at
            else:
                grown_at = time.monotonic()
        for number, features in collator.closed():
            answers.add(number, features)
        time.sleep(0 if is_busy else POLL_SECONDS)
    for number, features in collator.closed(is_last=True):
        answers.add(number, features)


def features_like(model: Predictor, windows: int) -> tuple[jax.ShapeDtypeStruct, jax.ShapeDtypeStruct]:
    """What an edge sends: z for some windows, and how far before its frontier each lies."""
    z = jax.ShapeDtypeStruct((windows, *model.card["feature_shape"]), np.float32)
    return z, jax.ShapeDtypeStruct((windows,), np.int32)


class FollowingServer:
    """It tells each edge how to cut, and the first window that it still wants."""

    def __init__(self, model: Predictor, hub: Hub, cut: Mapping[str, float], collator: Collator) -> None:
        self._model, self._hub, self._cut, self._collator = model, hub, cut, collator
        self.roster, self._heard_at = roster_for(model, hub), time.monotonic()
        self._outliers = magnitudes.Outliers(self.roster.names, hub.refuse)
        self._is_open = False

    def run(self, answers: Answers, start_seconds: float, idle_seconds: float) -> None:
        self._listen(np.inf, lambda: bool(self.roster.peers))
        self._listen(start_seconds, lambda: len(self.roster.peers) == self._model.card["receivers"])
        self._is_open, self._heard_at, is_last = True, time.monotonic(), False
        for k, peer in self.roster.peers.items():
            self._collator.add(k, {}, 0, is_behind=True)
            self._want(peer)
        while not is_last:
            self._listen(POLL_SECONDS, lambda: False)
            is_last = time.monotonic() - self._heard_at > idle_seconds
            for number, features in self._collator.closed(is_last):
                if features := self._without_outliers(features):
                    answers.add(number, features)
        self.roster.finish()

    def _listen(self, seconds: float, is_done: Callable[[], bool]) -> None:
        self._hub.listen(self._handle, time.perf_counter() + seconds, is_done)

    def _want(self, peer: bytes) -> None:
        if self._is_open:
            self._hub.send(peer, "wanted", first=self._collator.first, **self._cut)

    def _handle(self, peer: bytes, message: Message) -> None:
        if message.kind == "hello":
            if self.roster.greeted(peer, message) is not None:
                self._want(peer)
            return
        k = self.roster.receiver_of(peer)
        if message.kind != "windows":
            raise RefusedError("it is of a kind that was not asked for; give the edge --follow too")
        z, before = message.unchecked_arrays(features_like(self._model, message.get("count", int, 0, WINDOWS_AT_ONCE)))
        frontier = message.get("frontier", int, 0, int(10 * time.time() / self._cut["hop_seconds"]))
        numbered = {frontier - back: each[None] for back, each in zip(before.tolist(), z, strict=True) if back > 0}
        self._collator.add(k, numbered, frontier, message.get("is_behind", bool))
        self._heard_at = time.monotonic()
        self._want(peer)

    def _without_outliers(self, features: Features) -> Features:
        refused = self._outliers.refused(features)
        return {k: z for k, z in features.items() if k not in refused}


class FollowingEdge:
    """`follower` takes the server's split_seconds and hop_seconds."""

    def __init__(self, line: Line, model: Predictor, k: int, follower: Callable[[float, float], Follower]) -> None:
        self._line, self._model, self._k, self._make = line, model, k, functools.cache(follower)
        self._follower: Follower | None = None
        self._first, self._told = 0, (0, True)
        self._waiting: list[int] = []  # the windows that were sent, and that the server has not closed

    def run(self, delay: Callable[[], float]) -> None:
        hello = serving_hello(self._model, self._k)
        self._line.run(lambda: hello, self._handle, lambda: self._work(delay))

    def _handle(self, message: Message) -> None:
        if message.kind != "wanted":
            raise RefusedError("this edge follows a capture, so the server needs --follow too")
        follower = self._make(*(message.get(name, float, 0.01, 3600) for name in ("split_seconds", "hop_seconds")))
        first = message.get("first", int)
        is_same = follower is self._follower and first >= self._first  # otherwise the server has started again
        self._waiting = [number for number in self._waiting if number >= first and is_same]
        self._follower, self._first = follower, first

    def _work(self, delay: Callable[[], float]) -> float:
        """Returns the seconds until there may be more to do."""
        if not self._follower or len(self._waiting) >= AHEAD:
            return POLL_SECONDS
        progress = self._follower.poll(self._first)
        z, like = encoded(self._model, self._k, progress), features_like(self._model, 0)[0]
        numbers, is_news = list(z), progress.is_behind or progress[1:] != self._told
        for start in range(0, max(len(z), is_news), WINDOWS_AT_ONCE):
            some, later = numbers[start : start + WINDOWS_AT_ONCE], numbers[start + WINDOWS_AT_ONCE :]
            frontier = later[0] if later else progress.frontier
            arrays = np.concatenate([np.zeros(like.shape, like.dtype), *map(z.__getitem__, some)])
            fields = {"count": len(some), "frontier": frontier, "is_behind": progress.is_behind or bool(later)}
            self._line.send("windows", (arrays, np.array([frontier - n for n in some], np.int32)), delay(), **fields)
        self._waiting, self._told = self._waiting + numbers, (progress.frontier, progress.is_behind)
        return 0.0 if progress.is_behind else POLL_SECONDS
