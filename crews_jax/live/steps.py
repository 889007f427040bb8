"""Requests that every edge must have answered, in their order, before it may train."""

import dataclasses
import uuid
from collections.abc import Callable, Mapping

import numpy as np

from crews_jax.captures.recording import natural_order
from crews_jax.live.transport import Hub
from crews_jax.live.wire import Message, RefusedError, as_document
from sweep_jax.errors import some_of
from sweep_jax.store.names import likeness, plain_name
from sweep_jax.types import Json

MAX_DOCUMENT_BYTES = 2**26  # about a million samples
Document = dict[str, Json]


@dataclasses.dataclass
class _Step:
    kind: str
    request: np.ndarray
    stage: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)
    answer: Document | None = None


class Steps:
    """An edge names the last step that it took. One that starts again takes them all again, and must answer alike."""

    def __init__(self, hub: Hub, receivers: int) -> None:
        self.names: list[str] = []
        self._hub, self._receivers = hub, receivers
        self._steps: dict[str, list[_Step]] = {}
        self._greeted: dict[str, tuple[bytes, str]] = {}  # each edge's connection and stage
        self._is_complete = False

    def wait_for_edges(self) -> None:
        self._hub.log(f"Waiting for {self._receivers} edges on {self._hub.address}.")
        self._listen(lambda: len(self._steps) == self._receivers)
        self.names = sorted(self._steps, key=natural_order)

    def ask(self, kind: str, request: Callable[[int], Mapping[str, Json]], is_last: bool = False) -> list[Document]:
        """Each receiver's answer to its own request, however long that takes."""
        asked = [_Step(kind, as_document(request(k))) for k in range(self._receivers)]
        for name, step in zip(self.names, asked, strict=True):
            self._steps[name].append(step)
            self._send_next(name, *self._greeted[name])
        self._is_complete = is_last
        self._listen(lambda: all(step.answer is not None for step in asked))
        return [step.answer or {} for step in asked]

    def dismiss(self, cause: str) -> None:
        for peer, _ in self._greeted.values():
            self._hub.send(peer, "dismissed", cause=cause)

    def takes(self, peer: bytes, message: Message) -> bool:
        """Deal with the message if it concerns the steps. Otherwise it is for the training."""
        if message.kind not in ("hello", "answer"):
            return False
        if "name" not in message.fields:
            raise self._dismissal(peer, "this server has --labels, so an edge needs --receiver and --captures")
        name, stage = plain_name(message.get("name", str)[:200]), message.get("stage", str)
        name = next((known for known in self._steps if likeness(known) == likeness(name)), name)
        if name not in self._steps:
            if len(self._steps) == self._receivers:
                raise self._dismissal(peer, f"its --receiver is none of {some_of(self._steps, 16)}")
            self._hub.log(f"Receiver {name} is there.")
        steps = self._steps.setdefault(name, [])
        taken = next((step for step in steps if step.stage == stage), None)
        if taken and message.kind == "answer":
            if taken.answer not in (None, answer := message.document()):
                raise self._dismissal(peer, "its captures or flags are not those that this training began with")
            taken.answer = answer
        self._greeted[name] = peer, stage
        if self._is_complete and taken is steps[-1] and taken.answer is not None:
            return message.kind == "answer"
        self._send_next(name, peer, stage)
        return True

    def _send_next(self, name: str, peer: bytes, stage: str) -> None:
        """A step whose answer was lost is sent again, which costs the edge no work."""
        steps = self._steps[name]
        at = next((at + (step.answer is not None) for at, step in enumerate(steps) if step.stage == stage), 0)
        if at < len(steps):
            step = steps[at]
            self._hub.send(peer, step.kind, step.request, stage=step.stage, receiver=self.names.index(name) + 1)
        else:
            self._hub.send(peer, "wait")

    def _dismissal(self, peer: bytes, cause: str) -> RefusedError:
        self._hub.send(peer, "dismissed", cause=cause)
        return RefusedError(cause)

    def _listen(self, is_done: Callable[[], bool]) -> None:
        def handle(peer: bytes, message: Message) -> None:
            if not self.takes(peer, message):
                self._hub.send(peer, "wait")

        self._hub.listen(handle, np.inf, is_done)
