"""ZeroMQ sockets between a server and its edges. With a key, CURVE encrypts them and admits only its holders."""

import contextlib
import hashlib
import heapq
import ipaddress
import itertools
import math
import socket
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from crews_jax.live.wire import MAX_HEADER_BYTES, Message, RefusedError, frames
from sweep_jax import InputError
from sweep_jax.errors import import_extra
from sweep_jax.types import Json, PyTree

Log = Callable[[str], None]

DEFAULT_PORT = 5577
MIN_KEY_LENGTH = 32
_MAX_BYTES_DOWN = 2**30
_QUEUE = 64  # messages that wait for one peer
_FAILED_HANDSHAKES = 3  # a server that is stopped during one causes a failure too


def read_key(path: str | None) -> bytes | None:
    if path is None:
        return None
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig") as file:
            key = file.read(4096).strip().encode()
    except (OSError, ValueError) as error:
        raise InputError(f"--key_file={path} cannot be read as text ({error}).") from None
    if len(key) < MIN_KEY_LENGTH:
        raise InputError(
            f"--key_file={path} must hold at least {MIN_KEY_LENGTH} random characters, "
            "such as from: python -c 'import secrets; print(secrets.token_hex(32))'"
        )
    return key


def _key_pair(key: bytes, role: bytes) -> tuple[bytes, bytes]:
    """The public and the secret CURVE key of a role, which every holder of `key` derives alike."""
    secret = import_extra("zmq.utils.z85", "live").encode(hashlib.sha256(role + key).digest())
    return import_extra("zmq", "live").curve_public(secret), secret


def listening_address(host: str, port: int, key: bytes | None) -> str:
    """Refuses any address but loopback unless there is a key."""
    try:
        address = socket.gethostbyname(host)
    except (OSError, ValueError) as error:
        raise InputError(f"--host={host} is not an IPv4 address or a known name ({error}).") from None
    if key is None and not ipaddress.ip_address(address).is_loopback:
        raise InputError(f"--host={host} lets other machines connect, so it needs --key_file.")
    return f"tcp://{address}:{port}"


class _Socket(contextlib.ExitStack):
    """A socket that never blocks on sending, and the monitor that reports its handshakes."""

    def __init__(self, kind: str, max_bytes: int) -> None:
        super().__init__()
        self._zmq = zmq = import_extra("zmq", "live")
        self._context = zmq.Context()
        self.callback(self._context.destroy, 1000)  # a last message has a second to leave
        self._socket = self._context.socket(getattr(zmq, kind))
        self._socket.maxmsgsize, self._socket.sndhwm, self._socket.rcvhwm = max_bytes, _QUEUE, _QUEUE
        self._socket.heartbeat_ivl, self._socket.heartbeat_timeout = 2000, 20_000  # a pulled cable closes nothing
        self._failures = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
        self._failures |= zmq.EVENT_HANDSHAKE_FAILED_AUTH
        events = self._failures | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        self._monitor, self._poller = self._socket.get_monitor_socket(events), zmq.Poller()
        self.callback(self._socket.disable_monitor)
        for each in (self._socket, self._monitor):
            self._poller.register(each, zmq.POLLIN)

    def _send(self, parts: list[bytes]) -> None:
        with contextlib.suppress(self._zmq.Again):  # the protocol recovers from any lost message
            self._socket.send_multipart(parts, self._zmq.NOBLOCK)

    def _next(self, seconds: float, on_event: Callable[[int], None]) -> list[bytes] | None:
        ready = dict(self._poller.poll(max(math.ceil(1000 * seconds), 0)))
        if self._monitor in ready:
            from zmq.utils.monitor import recv_monitor_message

            on_event(recv_monitor_message(self._monitor)["event"])
        return self._socket.recv_multipart() if self._socket in ready else None


class Hub(_Socket):
    """The server's socket. `max_bytes` is the largest payload that an edge has reason to send."""

    def __init__(self, address: str, key: bytes | None, max_bytes: int, log: Log) -> None:
        super().__init__("ROUTER", 2 * max_bytes + 16 * MAX_HEADER_BYTES)  # past it, ZeroMQ closes the connection
        self.log = log
        self.is_finishing = False
        self.refusals: Counter[str] = Counter()
        self._seen: Counter[str] = Counter()
        self._socket.router_handover = True
        if key is not None:
            self._admit_holders_of(key)
        try:
            self._socket.bind(address)
        except self._zmq.ZMQError as error:
            self.close()
            raise InputError(f"Cannot listen on {address}: {error.strerror}. Check --host and --port.") from None
        self.address = self._socket.last_endpoint.decode().removeprefix("tcp://")

    def _admit_holders_of(self, key: bytes) -> None:
        from zmq.auth.thread import ThreadAuthenticator

        class Holders:
            def callback(self, domain: str, public: bytes) -> bool:
                return public == _key_pair(key, b"edge")[0]

        authenticator = ThreadAuthenticator(self._context)
        authenticator.start()
        self.callback(authenticator.stop)
        authenticator.configure_curve_callback(credentials_provider=Holders())
        self._socket.curve_publickey, self._socket.curve_secretkey = _key_pair(key, b"server")
        self._socket.curve_server = True

    def send(self, peer: bytes, kind: str, arrays: PyTree = None, **fields: Json) -> None:
        self._send([peer, *frames(kind, arrays, **fields)])

    def listen(self, handle: Callable[[bytes, Message], None], deadline: float, is_done: Callable[[], bool]) -> None:
        """Hand each message to `handle`, until `is_done` or the `deadline` on `time.perf_counter`."""
        while not is_done() and (left := deadline - time.perf_counter()) > 0:
            if parts := self._next(min(left, 1.0), self._on_event):
                try:
                    handle(parts[0], Message.read(parts[1:]))
                except RefusedError as error:
                    self.refuse(f"a message, as {error}")

    def refuse(self, what: str) -> None:
        self.refusals[what] += 1
        self._now_and_then(f"Refused {what}")

    def _now_and_then(self, text: str) -> None:
        """The 1st, 2nd, 4th, 8th... time, so that a flood fills no disk."""
        self._seen[text] += 1
        if (count := self._seen[text]).bit_count() == 1:
            self.log(f"{text}{f' ({count:,} times)' * (count > 1)}.")

    def _on_event(self, event: int) -> None:
        if event & self._failures:
            self.refuse("a connection with a wrong key, or of another program")
        elif event == self._zmq.EVENT_DISCONNECTED and not self.is_finishing:
            self._now_and_then("A connection closed: its peer ended, or its message was cut or far oversized")


class Line(_Socket):
    """An edge's socket, which connects again by itself. It gives up after `patience` seconds without an answer."""

    HELLO_SECONDS = 0.25

    def __init__(self, server: str, key: bytes | None, patience: float, log: Log) -> None:
        super().__init__("DEALER", _MAX_BYTES_DOWN)
        self.log, self._server, self._patience, self._failed = log, server, patience, 0
        self._delayed: list[tuple[float, int, list[bytes]]] = []
        self._inbox: list[Message] = []  # at most one, which was read ahead
        self._turns = itertools.count()
        self._socket.routing_id, self._socket.immediate = uuid.uuid4().hex.encode(), True
        if key is not None:
            self._socket.curve_publickey, self._socket.curve_secretkey = _key_pair(key, b"edge")
            self._socket.curve_serverkey = _key_pair(key, b"server")[0]
        try:
            self._socket.connect(f"tcp://{server}")
        except self._zmq.ZMQError:
            self.close()
            raise InputError(f"--server={server}: must be HOST:PORT.") from None

    def send(self, kind: str, arrays: PyTree = None, delay: float = 0.0, **fields: Json) -> None:
        """`delay` seconds stand in for a slow link. The edge goes on meanwhile."""
        if delay:
            due = time.perf_counter() + delay
            heapq.heappush(self._delayed, (due, next(self._turns), frames(kind, arrays, **fields)))
        else:
            self._send(frames(kind, arrays, **fields))

    def has_more(self) -> bool:
        """Whether the server has said something since the message at hand, other than to wait."""
        while not self._inbox and self._receive(0):
            pass
        return bool(self._inbox)

    def run(self, hello: Callable[[], dict[str, Any]], handle: Callable[[Message], None]) -> None:
        """Hand the server's messages to `handle` until it has finished, and greet it whenever it is silent."""
        heard = greeted = time.perf_counter()
        while True:
            while self._delayed and self._delayed[0][0] <= time.perf_counter():
                self._send(heapq.heappop(self._delayed)[2])
            due = min([greeted + self.HELLO_SECONDS, *(each[0] for each in self._delayed[:1])])
            if self._inbox or self._receive(due - time.perf_counter()):
                if self._inbox and not self._dispatch(self._inbox.pop(), handle):
                    return
                heard = greeted = time.perf_counter()
            elif time.perf_counter() - heard > self._patience:
                raise InputError(f"--server={self._server} has not answered for {self._patience:g} s.")
            elif time.perf_counter() - greeted >= self.HELLO_SECONDS:
                self.send("hello", **hello())
                greeted = time.perf_counter()

    @contextlib.contextmanager
    def _logging_refusals(self) -> Iterator[None]:
        try:
            yield
        except RefusedError as error:
            self.log(f"Refused a message, as {error}.")

    def _receive(self, seconds: float) -> bool:
        """Whether anything came. What needs an answer goes into the inbox."""
        if parts := self._next(seconds, self._on_event):
            with self._logging_refusals():
                if (message := Message.read(parts)).kind != "wait":
                    self._inbox.append(message)
        return bool(parts)

    def _dispatch(self, message: Message, handle: Callable[[Message], None]) -> bool:
        if message.kind == "finished":
            self.send("goodbye")
            return False
        with self._logging_refusals():
            if message.kind == "dismissed":
                raise InputError(f"The server turned this edge away: {message.get('cause', str)[:300]!r}")
            handle(message)
        return True

    def _on_event(self, event: int) -> None:
        if event == self._zmq.EVENT_HANDSHAKE_SUCCEEDED:
            self._failed = 0
        elif event & self._failures:
            self._failed += 1 if event == self._zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL else _FAILED_HANDSHAKES
            if self._failed >= _FAILED_HANDSHAKES:
                raise InputError(f"--server={self._server} refuses this edge. Both need the same --key_file, or none.")
