"""An edge in training: it encodes when called, steps when its gradient comes, and hands in its encoder when asked."""

import json
import time
import uuid
from collections.abc import Callable, Mapping
from typing import cast

import jax
import numpy as np

from crews_jax.config import CrewsConfig
from crews_jax.data.views import Views
from crews_jax.live import edge_files, programs
from crews_jax.live.transport import Line
from crews_jax.live.wire import Message, RefusedError
from crews_jax.probes import TRIALS
from sweep_jax import InputError, identity, user_parts
from sweep_jax.assembly import part_of
from sweep_jax.engine.versions import part_digest
from sweep_jax.parts.digest import digest
from sweep_jax.parts.slots import Label
from sweep_jax.store.listing import Run
from sweep_jax.store.results import stored_config

OWN_PARTS = ("method", "encoder", "optimizer")  # all that an edge runs
_MAX_ROUND = 2**31 - 1


def _code(name: str, config: CrewsConfig, data: Views) -> str:
    """A digest of what an edge computes with this part. Of a method it runs only the encoder."""
    return part_digest(TRIALS["encoder" if name == "method" else name], config, data)


def setup_of(run: Run) -> dict[str, object]:
    """What the server tells an edge about the run. A user's part is only named: code never crosses a link."""
    elsewhere = user_parts.own_objects(run.config).keys() - OWN_PARTS
    stored, data = run.row()["settings"], run.source.data
    settings = {name: value for name, value in stored.items() if name.partition(".")[0] not in elsewhere}
    settings |= {"dataset": "", "trace": "", "data_note": ""}
    config = cast(CrewsConfig, run.config)
    for part in (part_of(config, name) for name in OWN_PARTS):
        if part.slot.owner and part.has("init"):
            raise part.refuse("an edge cannot share the state of the run, so this part can keep none on real machines")
    codes = {name: _code(name, config, data) for name in OWN_PARTS if name in user_parts.own_objects(config)}
    setup = {"settings": settings, "codes": codes, "classes": data.classes, "receivers": data.receivers}
    return setup | {"setup": digest([json.dumps(setup)]), "jax": jax.__version__}


class TrainingEdge:
    def __init__(self, line: Line, k: int, x: np.ndarray, parts: Mapping[str, str], delay: Callable[[], float]) -> None:
        """`parts` has FILE.py:NAME for the user's own, and `delay` draws the seconds to hold back features."""
        self._line, self._k, self._x, self._parts, self._delay = line, k, x, parts, delay
        self._digest, self._setup = identity.fingerprint(x), ""
        self.introduction: dict[str, object] = {}  # what else its greetings say
        self._forget()

    def run(self) -> None:
        self._line.run(self.hello, self.handle)

    def _forget(self) -> None:
        self._life, self._ticket, self._serial = uuid.uuid4().hex, "", 0

    def hello(self) -> dict[str, object]:
        own = {"receiver": self._k + 1, "digest": self._digest, "setup": self._setup, "life": self._life}
        return self.introduction | own

    def encode(self, request: Message, x: np.ndarray) -> None:
        """Answer with the features of held-out views x, by the weights that the request brings."""
        if self._setup:
            z = self._programs.at_rest(request.arrays(self._programs.encoder.params), x)
            self._line.send("encoded", z, query=request.get("query", str))

    def handle(self, message: Message) -> None:
        if message.kind == "setup":
            self._prepare(message)
            return
        try:
            if message.kind == "state" and self._setup:
                self._ticket, self._serial = message.get("ticket", str), 0
            expected = self._ticket, self._serial
            if not self._ticket or (message.get("ticket", str), message.get("serial", int)) != expected:
                raise RefusedError("an earlier one was lost; this edge joins again")
            self._serial += 1
            self._follow(message)
        except RefusedError:
            was_member = bool(self._ticket)
            if was_member:
                self._forget()
            self._line.greet(self.hello())
            if was_member:
                raise

    def _follow(self, message: Message) -> None:
        if message.kind == "state":
            self._encoder = jax.device_put(message.arrays(self._programs.encoder))
        elif message.kind == "aligned":
            self._encoder = self._encoder._replace(params=jax.device_put(message.arrays(self._programs.encoder.params)))
        elif message.kind == "gradient":
            t = np.int32(message.get("round", int, 0, _MAX_ROUND))
            self._encoder = self._programs.step(self._encoder, t, message.arrays(self._programs.gradient))
        elif message.kind == "save":
            self._line.send("state", self._encoder, ticket=self._ticket)
        elif message.kind != "call":
            raise RefusedError("it is of an unknown kind")
        elif not self._line.has_more():  # otherwise that round has closed
            began, number = time.perf_counter(), message.get("round", int, 0, _MAX_ROUND)
            z = np.asarray(self._programs.encode(self._encoder.params, np.int32(number)))
            seconds = time.perf_counter() - began
            self._line.send("features", z, self._delay(), ticket=self._ticket, round=number, compute_s=seconds)

    def _prepare(self, message: Message) -> None:
        if message.get("setup", str) == self._setup:
            return
        settings = message.get("settings", dict)
        if idle := [name for name in self._parts if "#" not in str(settings.get(name))]:
            raise InputError(f"--{idle[0]}: the server's run has no {idle[0]} of your own.")
        config = stored_config(CrewsConfig, settings, self._parts)
        sizes = [message.get(name, int, 1, 10**6) for name in ("classes", "receivers")]
        for name in OWN_PARTS:
            if isinstance(label := getattr(config, name), Label):
                raise InputError(f"The server's run has its own {name}, {label}. Give it as --{name}=FILE.py:NAME.")
        for name, code in message.get("codes", dict).items():
            if name in self._parts and _code(name, config, edge_files.as_views(self._x, *sizes)) != code:
                raise InputError(
                    f"--{name}={self._parts[name]} does not compute what the server's does. Copy the server's file "
                    f"here, and install its releases of Flax, Optax and JAX (it has {message.get('jax', str)[:20]!r}, "
                    f"and this edge {jax.__version__!r})."
                )
        self._programs = programs.for_edge(config, edge_files.as_views(self._x, sizes[0]), self._k)
        self._setup = message.get("setup", str)
        self._forget()
        self._line.log(f"Receiver {self._k + 1} is ready.")
        self._line.greet(self.hello())
