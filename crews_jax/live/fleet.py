"""The edges as the training server sees them.

The server holds a copy of each encoder and its optimiser, which it renews at each *save*. An edge is a *member* while
its own encoder is known to follow from that copy. One that dies, restarts or misses a message is no longer called, goes
back to the copy at the next save, and may then join again. So no failure leaves a state that the trace cannot describe.
"""

import dataclasses
import time
import uuid
from collections.abc import Callable, Mapping

import jax
import numpy as np

from crews_jax.data.trace import RestoringTrace
from crews_jax.learning.optimizers import Learner
from crews_jax.live import magnitudes
from crews_jax.live.gathering import Gathering, Roster
from crews_jax.live.transport import Hub
from crews_jax.live.wire import Message, RefusedError
from sweep_jax.types import PyTree

_LATE_ROUNDS = 1000  # features that are later than this count as lost
_REPEAT_SECONDS = 2.0
_SILENT_SECONDS = 10.0  # after which a member must show at a save that it is alive, even if it has not stepped


@dataclasses.dataclass
class _Member:
    life: str  # the edge's own name for its state; it takes a new one when it loses that
    ticket: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)  # ours, which its answers must show
    serial: int = 0  # of our next message, so that the edge notices a gap
    heard: float = dataclasses.field(default_factory=time.monotonic)


class Fleet:
    def __init__(
        self,
        hub: Hub,
        digests: list[str],
        setup: Mapping[str, object],
        z: jax.ShapeDtypeStruct,
        encoder: Learner,
        trace: RestoringTrace,
        takes: Callable[[bytes, Message], bool] = lambda peer, message: False,
    ) -> None:
        """`z` and `encoder` have the shapes of one receiver's. Arrival times are written into `trace`.

        `takes` sees each message first, and says whether it has dealt with it.
        """
        self.members: dict[int, _Member] = {}
        self.waiting: dict[int, str] = {}  # the lives of those who ask to join
        self.stepped: set[int] = set()  # since the last save
        self.roster = Roster(hub, digests, "its --views are not of this --dataset and split; use --write_edges again")
        self._hub, self._setup, self._z, self._encoder, self._trace = hub, setup, z, encoder, trace
        self._rounds: dict[int, Gathering[np.ndarray]] = {}
        self._asked: set[int] = set()
        self._states: dict[int, Learner] = {}
        self._takes, self._query, self._encoded = takes, "", list[Message]()

    def listen(self, seconds: float, is_done: Callable[[], bool]) -> None:
        self._hub.listen(self._handle, time.perf_counter() + seconds, is_done)

    def gather(self, t: int, window: float) -> dict[int, np.ndarray]:
        """Eq 3: the features of round t that arrive within the window."""
        self._rounds.pop(t - _LATE_ROUNDS, None)
        self._rounds[t] = Gathering(self.members, window, self._trace.arrival[t], self._trace.compute[t])
        for k in self.members:
            self.tell(k, "call", round=t)
        return self._rounds[t].wait(self._hub, self._handle)

    def tell(self, k: int, kind: str, arrays: PyTree = None, **fields: object) -> None:
        if member := self.members.get(k):
            self._hub.send(self.roster.peers[k], kind, arrays, ticket=member.ticket, serial=member.serial, **fields)
            member.serial += 1

    def ask(self, k: int, params: PyTree, like: np.ndarray, seconds: float, **rows: object) -> np.ndarray | None:
        """Receiver k's features of some held-out views. The request is repeated, as the edge may be starting again."""
        self._query, self._encoded, deadline = uuid.uuid4().hex, [], time.monotonic() + seconds
        while not self._encoded and (left := deadline - time.monotonic()) > 0:
            self.listen(left, lambda: k in self.roster.peers)
            self._hub.send(self.roster.peers.get(k, b""), "encode", params, query=self._query, **rows)
            self.listen(min(left, _REPEAT_SECONDS), lambda: bool(self._encoded))
        try:
            return self._encoded[0].arrays(like) if self._encoded else None
        except RefusedError as error:
            self._hub.refuse(f"the held-out features of {self.roster.names[k]}, as {error}")
            return None

    def refuse_features(self, t: int, k: int, cause: str) -> None:
        """Of those that `gather` gave. The trace shows them as lost, so its replay goes without them too."""
        self._trace.arrival[t, k], self._trace.compute[t, k] = np.inf, 0
        self._hub.refuse(f"the features of {self.roster.names[k]}, as {cause}")

    def save(self, seconds: float, encoder_of: Callable[[int], Learner]) -> tuple[dict[int, Learner], set[int]]:
        """The encoders that have stepped since the last save, and the receivers whose steps are lost."""
        silent = {k for k, member in self.members.items() if time.monotonic() - member.heard > _SILENT_SECONDS}
        self._asked, self._states = (self.stepped | silent) & self.members.keys(), {}
        for k in self._asked:
            self.tell(k, "save")
        self.listen(seconds, lambda: not self._asked)
        self._refuse_huge_encoders(encoder_of)
        lost, self.stepped = self.stepped - self._states.keys(), set()
        for k in sorted(lost | silent - self._states.keys()):
            self.drop(k)
            self._hub.log(f"Receiver {k + 1} did not hand in its encoder, which goes back to its last save.")
        return self._states, lost

    def _refuse_huge_encoders(self, encoder_of: Callable[[int], Learner]) -> None:
        """Alignment would spread one to all. If all have grown, they have diverged, which is the run's result."""
        peaks = {k: magnitudes.peak(encoder.params) for k, encoder in self._states.items()}
        for k, size in peaks.items():
            usual = max(magnitudes.peak(encoder_of(k).params), magnitudes.of_others(peaks, k, 0))
            if magnitudes.is_far_above(size, usual):
                self._hub.refuse(
                    f"the weights of {self.roster.names[k]}, as {magnitudes.cause(size, 'at its last save')}"
                )
                del self._states[k]

    def admit(self, t: int, encoder_of: Callable[[int], Learner]) -> None:
        """Straight after a save, while every copy is current."""
        while self.waiting:
            k, life = self.waiting.popitem()
            self.members[k] = _Member(life)
            self.tell(k, "state", encoder_of(k))
            self._hub.log(f"Receiver {k + 1} joins before round {t + 1:,}.")

    def drop(self, k: int) -> None:
        self.members.pop(k, None)
        self._asked.discard(k)

    def _handle(self, peer: bytes, message: Message) -> None:
        if self._takes(peer, message):
            return
        if message.kind == "hello":
            if (greeter := self.roster.greeted(peer, message)) is not None:
                self._greet(peer, greeter, message)
            return
        k = self.roster.receiver_of(peer)
        if message.kind == "encoded":
            self._encoded += [message] * (message.get("query", str) == self._query)
            return
        if k not in self.members or message.get("ticket", str) != self.members[k].ticket:
            return  # from before it was dropped
        self.members[k].heard = time.monotonic()
        if message.kind == "features":
            if gathering := self._rounds.get(message.get("round", int)):
                gathering.arrive(k, message, self._z)
        elif message.kind == "state" and k in self._asked:
            self._asked.remove(k)
            self._states[k] = message.arrays(self._encoder)
        else:
            raise RefusedError("it is of a kind that was not asked for")

    def _greet(self, peer: bytes, k: int, hello: Message) -> None:
        life = hello.get("life", str)
        if k in self.members and self.members[k].life != life:
            self.drop(k)
        if hello.get("setup", str) != self._setup["setup"]:
            self.drop(k)
            self.waiting.pop(k, None)
            self._hub.send(peer, "setup", **self._setup)
        elif k not in self.members:
            self.waiting[k] = life
