"""Serving an exported model: the server names a recording, and classifies whatever arrives within the window."""

import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import numpy as np

from crews_jax.captures.prepare.windows import make_rows
from crews_jax.captures.readers.capture import CaptureError
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.recording import Recording
from crews_jax.captures.timeline import Clock, timeline_of
from crews_jax.data.trace import RestoringTrace
from crews_jax.inference.export import server_inputs
from crews_jax.inference.predictor import Predictor
from crews_jax.live import edge_files, magnitudes
from crews_jax.live.gathering import Gathering, Roster, blank_trace
from crews_jax.live.transport import Hub, Line
from crews_jax.live.wire import Message, RefusedError
from sweep_jax import InputError
from sweep_jax.store import datafile
from sweep_jax.store.names import plain_name

if TYPE_CHECKING:
    import pandas as pd

MAX_WINDOWS = 1024  # of one recording
_SILENT_SECONDS = 3.0  # of waiting for a silent edge, beyond the first window that it misses
_Features = tuple[np.ndarray, np.ndarray]  # as in `features_like`


def features_like(model: Predictor, windows: int) -> tuple[jax.ShapeDtypeStruct, jax.ShapeDtypeStruct]:
    """What an edge sends: z for each window of the recording, and whether that window could be used."""
    z = jax.ShapeDtypeStruct((windows, *model.card["feature_shape"]), np.float32)
    return z, jax.ShapeDtypeStruct((windows,), np.uint8)


def _digest(model: Predictor, k: int) -> str:
    return model.card["files"][f"encoder_{k + 1}.onnx"]


def roster_for(model: Predictor, hub: Hub) -> Roster:
    blank = np.zeros((1, *model.card["feature_shape"]), np.float32)
    model.fuse(*server_inputs({1: blank}, model.card["receivers"]))  # opens the file
    digests = [_digest(model, k) for k in range(model.card["receivers"])]
    return Roster(hub, digests, "it does not hold the model that the server serves", model.receiver_names)


def serving_hello(model: Predictor, k: int) -> dict[str, object]:
    model.encode(k + 1, np.zeros((1, *model.card["view_shape"]), np.float32))  # opens the file
    return {"receiver": k + 1, "digest": _digest(model, k)}


class ServingServer:
    def __init__(self, model: Predictor, hub: Hub, window: float) -> None:
        self._model, self._hub, self._window, self._receivers = model, hub, window, model.card["receivers"]
        self._blank = np.zeros((1, *model.card["feature_shape"]), np.float32)
        self.roster, self._clocks = roster_for(model, hub), dict[int, Clock]()
        self._silence: dict[int, float] = {}  # of the edges that are called: the seconds since each was heard
        self._ticket, self._outliers = "", magnitudes.Outliers(self.roster.names, hub.refuse)

    def listen(self, seconds: float, is_done: Callable[[], bool]) -> None:
        self._hub.listen(self._handle, time.perf_counter() + seconds, is_done)

    def classify(self, recording: str) -> tuple["pd.DataFrame", RestoringTrace]:
        """The recording's rows of predictions.csv, and a trace of one round."""
        self.listen(self._window, lambda: bool(self._silence))  # with no edge left, one may come back
        trace, self._ticket, self._clocks = blank_trace(1, self._receivers), uuid.uuid4().hex, {}
        self._gathering = Gathering[_Features](self._silence, self._window, trace.arrival[0], trace.compute[0])
        for k in list(self._silence):
            self._silence[k] += self._window  # any word from it takes this back
            if not self._hub.send(self.roster.peers[k], "call", ticket=self._ticket, recording=recording):
                self._silence[k] = np.inf
                self._gathering.awaited.remove(k)
        arrived, self._ticket = self._gathering.wait(self._hub, self._handle), ""
        for k in [k for k, seconds in self._silence.items() if seconds >= self._window + _SILENT_SECONDS]:
            del self._silence[k]
            self._hub.log(
                f"Receiver {self._model.receiver_names[k]} is gone, and is not called until it is heard again."
            )
        self._refuse_outliers(arrived, trace)
        self._align(arrived, recording)

        windows = max((len(z) for z, _ in arrived.values()), default=1)
        padded = {k + 1: np.concatenate([z, self._blank.repeat(windows - len(z), 0)]) for k, (z, _) in arrived.items()}
        z, present, order = server_inputs(padded or {1: self._blank}, self._receivers)
        present[:] = False
        for k, (_, is_usable) in arrived.items():
            present[k, : len(is_usable)] = is_usable
        logits = self._model.fuse(z, present, order)
        stored = self._model.card["recipe"] if isinstance(self._model.card["recipe"], dict) else {}
        hop = stored.get("hop_seconds") or stored.get("split_seconds")
        start = np.arange(windows) * hop if hop else None
        return self._model.table([recording] * windows, logits, present.sum(axis=0), start), trace

    def _align(self, arrived: dict[int, _Features], recording: str) -> None:
        """Each edge cuts from its own first packet, so a late logger's windows move on by the nearest whole number."""
        if len(clocks := {k: clock for k, clock in self._clocks.items() if k in arrived}) < 2:
            return
        timeline = timeline_of(clocks, [Recording(recording, "", ())], recipe := self._model.recipe())
        for k in timeline.unplaced:
            self._hub.refuse(f"the features of {self.roster.names[k]}, as its capture is shorter, and cannot be dated")
            del arrived[k]
        for k, offset in timeline.offsets.items():
            later = min(round(offset / recipe.hop), MAX_WINDOWS)
            z, is_usable = arrived[k]
            arrived[k] = np.concatenate([self._blank.repeat(later, 0), z]), np.pad(is_usable, (later, 0))

    def _refuse_outliers(self, arrived: dict[int, _Features], trace: RestoringTrace) -> None:
        usable = {k: z[is_usable > 0] for k, (z, is_usable) in arrived.items() if is_usable.any()}
        for k in self._outliers.refused(usable):
            del arrived[k]
            trace.arrival[0, k], trace.compute[0, k] = np.inf, 0

    def _handle(self, peer: bytes, message: Message) -> None:
        is_greeting = message.kind == "hello"
        if (k := self.roster.greeted(peer, message) if is_greeting else self.roster.receiver_of(peer)) is None:
            return
        if k not in self._silence:
            self._hub.log(f"Receiver {self._model.receiver_names[k]} joins.")
        self._silence[k] = 0.0
        if is_greeting:
            return
        if not self._ticket or message.get("ticket", str) != self._ticket:
            return  # too late
        if message.kind == "absent":
            self._gathering.awaited.discard(k)
        elif message.kind == "features":
            self._gathering.arrive(k, message, features_like(self._model, message.get("windows", int, 1, MAX_WINDOWS)))
            if "start_s" in message.fields:
                times = message.get("start_s", float, -1e12, 1e12), message.get("seconds", float, 0, 1e12)
                self._clocks[k] = Clock(*times, message.get("is_shared", bool))
        else:
            raise RefusedError("it is of a kind that was not asked for")


class ServingEdge:
    """It answers a call from the file of `captures` that has the recording's name, with any ending."""

    def __init__(self, line: Line, model: Predictor, k: int, captures: Path, recipe: Callable[[], Recipe]) -> None:
        self._line, self._model, self._k, self._captures, self._recipe = line, model, k, captures, recipe

    def run(self, delay: Callable[[], float]) -> None:
        hello = serving_hello(self._model, self._k)
        self._line.run(lambda: hello, lambda message: self._answer(message, delay()))

    def _answer(self, call: Message, delay: float) -> None:
        if call.kind != "call":
            raise RefusedError("it is no call; if the server has --follow, this edge needs it too")
        began, ticket, recording = time.perf_counter(), call.get("ticket", str), call.get("recording", str)
        if self._line.has_more():  # a later call has closed this one
            return
        try:
            x, is_usable, clock = self._views(recording)
        except InputError as error:
            self._line.log(f"No features for {recording[:200]!r}: {error}")
            self._line.send("absent", ticket=ticket)
            return
        features = self._model.encode(self._k + 1, x), is_usable.astype(np.uint8)
        seconds = time.perf_counter() - began
        dates = dict(zip(("start_s", "seconds", "is_shared"), clock or (), strict=False))
        self._line.send("features", features, delay, ticket=ticket, windows=len(x), compute_s=seconds, **dates)

    def _views(self, recording: str) -> tuple[np.ndarray, np.ndarray, Clock | None]:
        """(window, time, feature), which windows can be used, and the clock of a capture that was cut."""
        found = edge_files.captures_by_name(self._captures).get(plain_name(recording), [])
        if len(found) != 1:
            raise InputError(f"{self._captures} has {len(found) or 'no'} files of that name.")
        if found[0].suffix == ".npy":
            x, shape = datafile.read_npy(found[0]), tuple(self._model.card["view_shape"])
            if x.shape[-2:] != shape:
                raise InputError(f"{found[0]} must hold one view of shape {shape}, or several.")
            datafile.require_finite(x, str(found[0]))
            x = x.reshape(-1, *shape)
            is_usable, clock = np.ones(len(x), bool), None
        else:
            captured, receiver = Recording(recording, "", (str(found[0]),)), self._model.receiver_names[self._k]
            sample = make_rows([captured], (receiver,), "raw", self._recipe(), self._model.norms())
            if not sample.present.any():
                raise CaptureError(sample.faults[0].cause, found[0])
            for fault in sample.faults:
                self._line.log(f"{found[0]}: {fault.cause}.")
            x, is_usable, clock = sample.x[:, 0], sample.present[:, 0], sample.clocks.get(0)
        if not 0 < len(x) <= MAX_WINDOWS:
            raise InputError(f"{found[0]} has {len(x):,} windows; the limit is {MAX_WINDOWS:,}.")
        return x, is_usable, clock
