"""ZeroMQ sockets between a server and its edges. CURVE encrypts them, and admits only the holders of a key."""

import contextlib
import heapq
import itertools
import math
import socket
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping

from crews_jax.live import keys
from crews_jax.live.inflow import Inflow
from crews_jax.live.wire import MAX_HEADER_BYTES, Message, RefusedError, frames
from sweep_jax import InputError
from sweep_jax.errors import import_extra
from sweep_jax.types import PyTree

Log = Callable[[str], None]

DEFAULT_PORT = 5577
_MAX_BYTES_DOWN = 2**30
_QUEUE = 64  # messages that wait for one peer
_FAILED_HANDSHAKES = 3  # a server that is stopped during one causes a failure too
_WATCH_MILLISECONDS = 20


def listening_address(host: str, port: int, has_key_file: bool) -> str:
    """Refuses any address but loopback unless a key is named: the default one is not for other machines."""
    try:
        address = socket.gethostbyname(host)
    except (OSError, ValueError) as error:
        raise InputError(f"--host={host} is not an IPv4 address or a known name ({error}).") from None
    if not has_key_file and not keys.is_loopback(address):
        raise InputError(f"--host={host} lets other machines connect, so it needs --key_file, such as a new lab.key.")
    return f"tcp://{address}:{port}"


class _Socket(contextlib.ExitStack):
    """A socket that never blocks on sending, and the monitor that reports its connections."""

    def __init__(self, kind: str, max_frame_bytes: int) -> None:
        super().__init__()
        self._zmq = zmq = import_extra("zmq", "live")
        self._context = zmq.Context()
        self.callback(self._context.destroy, 1000)  # a last message has a second to leave
        self._socket = link = self._context.socket(getattr(zmq, kind))
        link.maxmsgsize, link.sndhwm, link.rcvhwm = max_frame_bytes, _QUEUE, _QUEUE
        # The kernel finds a pulled cable, within 20 s. ZeroMQ's own heartbeats would close the link to a peer that has
        # only paused, and abort the process if its queue is full then (libzmq issues 3937 and 4364).
        link.tcp_keepalive, link.tcp_keepalive_idle, link.tcp_keepalive_intvl, link.tcp_keepalive_cnt = 1, 10, 2, 5
        link.tcp_maxrt = 20_000
        self._failures = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
        self._failures |= zmq.EVENT_HANDSHAKE_FAILED_AUTH
        events = self._failures | zmq.EVENT_ACCEPTED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        self._monitor = link.get_monitor_socket(events)
        self.callback(link.disable_monitor)

    def _send(self, parts: list[bytes]) -> bool:
        """Whether the message is on its way. The protocol recovers from any that is lost."""
        try:
            self._socket.send_multipart(parts, self._zmq.NOBLOCK)
        except self._zmq.ZMQError as error:
            if error.errno not in (self._zmq.EAGAIN, self._zmq.EHOSTUNREACH):
                raise
            return False
        return True

    def _read(self) -> tuple[int, list[bytes]]:
        """A message's connection, and enough of its frames to show whether it has too many."""
        kept = [frame := self._socket.recv(copy=False)]
        while frame.more:
            frame = self._socket.recv(copy=False)
            if len(kept) < 4:
                kept.append(frame)
        return frame.get(self._zmq.SRCFD), [each.bytes for each in kept]

    def _events(self) -> Iterator[tuple[int, int]]:
        """What the monitor has to report, each with its value, such as the connection that it concerns."""
        from zmq.utils.monitor import recv_monitor_message

        while self._monitor.poll(0):
            report = recv_monitor_message(self._monitor)
            yield report["event"], int(report["value"])


def _milliseconds(seconds: float) -> int:
    return max(math.ceil(1000 * seconds), 0)


class Hub(_Socket):
    """The server's socket. `max_bytes` is the largest payload that an edge has reason to send.

    Without a `key` it takes this account's default one.
    """

    def __init__(self, address: str, key: bytes | None, max_bytes: int, log: Log) -> None:
        key, limit = key or keys.default_key(), 2 * max_bytes + 16 * MAX_HEADER_BYTES
        super().__init__("ROUTER", limit)  # past it, ZeroMQ closes the connection
        self.log = log
        self.is_finishing = False
        self.names: dict[bytes, str] = {}  # of the peers, for the log
        self.refusals: Counter[str] = Counter()
        self._seen: Counter[str] = Counter()
        self._news: deque[str] = deque(maxlen=1000)  # of the watching thread, for the listening one
        self._socket.router_handover = self._socket.router_mandatory = True
        self._admit_holders_of(key)
        try:
            self._socket.bind(address)
        except self._zmq.ZMQError as error:
            self.close()
            raise InputError(f"Cannot listen on {address}: {error.strerror}. Check --host and --port.") from None
        self.address = self._socket.last_endpoint.decode().removeprefix("tcp://")
        self._inflow = Inflow(int(self.address.rpartition(":")[2]), 2 * limit)
        watcher = threading.Thread(target=self._watch, args=[is_closing := threading.Event()], daemon=True)
        watcher.start()
        self.callback(watcher.join)
        self.callback(is_closing.set)

    def _admit_holders_of(self, key: bytes) -> None:
        from zmq.auth.thread import ThreadAuthenticator

        class Holders:
            def callback(self, domain: str, public: bytes) -> bool:
                return public == keys.key_pair(key, b"edge")[0]

        authenticator = ThreadAuthenticator(self._context)
        authenticator.start()
        self.callback(authenticator.stop)
        authenticator.configure_curve_callback(credentials_provider=Holders())
        self._socket.curve_publickey, self._socket.curve_secretkey = keys.key_pair(key, b"server")
        self._socket.curve_server = True

    def _watch(self, is_closing: threading.Event) -> None:
        """In a thread, since bytes also come in while the server computes."""
        while not is_closing.is_set():
            self._monitor.poll(_WATCH_MILLISECONDS)
            for event, descriptor in self._events():
                if event == self._zmq.EVENT_ACCEPTED:
                    self._inflow.opened(descriptor)
                elif event == self._zmq.EVENT_DISCONNECTED:
                    self._inflow.closed(descriptor)
                    self._news.append("")
                elif event & self._failures:
                    self._news.append("a connection with a wrong key, or of another program")
            self._news.extend(["a message, as its frames are far oversized in all"] * self._inflow.cut_off_excess())

    def send(self, peer: bytes, kind: str, arrays: PyTree = None, **fields: object) -> bool:
        """False if the peer's connection has closed, or takes no more."""
        return self._send([peer, *frames(kind, arrays, **fields)])

    def listen(self, handle: Callable[[bytes, Message], None], deadline: float, is_done: Callable[[], bool]) -> None:
        """Hand each message to `handle`, until `is_done` or the `deadline` on `time.perf_counter`."""
        while not is_done() and (left := deadline - time.perf_counter()) > 0:
            if self._socket.poll(_milliseconds(min(left, 0.1))):
                descriptor, (peer, *parts) = self._read()
                self._inflow.message_read(descriptor)
                try:
                    handle(peer, Message.read(parts))
                except RefusedError as error:
                    self.refuse(f"a message{f' of {self.names[peer]}' if peer in self.names else ''}, as {error}")
            while self._news:
                if refused := self._news.popleft():
                    self.refuse(refused)
                elif not self.is_finishing:
                    self._now_and_then("A connection closed: its peer ended, or its message was cut or far oversized")

    def refuse(self, what: str) -> None:
        self.refusals[what] += 1
        self._now_and_then(f"Refused {what}")

    def _now_and_then(self, text: str) -> None:
        """The 1st, 2nd, 4th, 8th... time, so that a flood fills no disk."""
        self._seen[text] += 1
        if (count := self._seen[text]).bit_count() == 1:
            self.log(f"{text}{f' ({count:,} times)' * (count > 1)}.")


class Line(_Socket):
    """An edge's socket, which connects again by itself. It gives up after `patience` seconds without an answer.

    Without a `key` it takes this account's default one, which is only for a server on this machine.
    """

    HELLO_SECONDS, MAX_HELLO_SECONDS = 0.25, 30.0

    def __init__(self, server: str, key: bytes | None, patience: float, log: Log) -> None:
        if not key and not keys.is_loopback(server.rpartition(":")[0]):
            raise InputError(
                f"--server={server} is not a loopback address, so it needs --key_file with the server's key."
            )
        key = key or keys.default_key()
        super().__init__("DEALER", _MAX_BYTES_DOWN)
        self.log, self._server, self._patience, self._failed = log, server, patience, 0
        self._pause = self.HELLO_SECONDS  # before the next greeting
        self._delayed: list[tuple[float, int, list[bytes]]] = []
        self._inbox: list[Message] = []  # at most one, which was read ahead
        self._turns, self._poller = itertools.count(), self._zmq.Poller()
        for each in (self._socket, self._monitor):
            self._poller.register(each, self._zmq.POLLIN)
        self._socket.routing_id, self._socket.immediate = uuid.uuid4().hex.encode(), True
        self._socket.curve_publickey, self._socket.curve_secretkey = keys.key_pair(key, b"edge")
        self._socket.curve_serverkey = keys.key_pair(key, b"server")[0]
        try:
            self._socket.connect(f"tcp://{server}")
        except self._zmq.ZMQError:
            self.close()
            raise InputError(f"--server={server}: must be HOST:PORT.") from None

    def send(self, kind: str, arrays: PyTree = None, delay: float = 0.0, **fields: object) -> None:
        """`delay` seconds stand in for a slow link. The edge goes on meanwhile."""
        if delay:
            due = time.perf_counter() + delay
            heapq.heappush(self._delayed, (due, next(self._turns), frames(kind, arrays, **fields)))
        else:
            self._send(frames(kind, arrays, **fields))

    def greet(self, fields: Mapping[str, object]) -> None:
        self._send(frames("hello", **fields))

    def has_more(self) -> bool:
        """Whether the server has said something since the message at hand, other than to wait."""
        while not self._inbox and self._receive(0):
            pass
        return bool(self._inbox)

    def run(
        self,
        hello: Callable[[], Mapping[str, object]],
        handle: Callable[[Message], None],
        work: Callable[[], float] = lambda: math.inf,
    ) -> None:
        """Hand the server's messages to `handle` until it has finished, and greet it whenever it is silent.

        Each greeting that goes unanswered doubles the pause, so that a server that has stalled finds few of them.
        `work` is done between messages, and returns the seconds until it is due again.
        """
        heard = greeted = work_at = time.perf_counter()
        while True:
            if work_at <= time.perf_counter() and not self._inbox:
                work_at = work() + time.perf_counter()
            while self._delayed and self._delayed[0][0] <= time.perf_counter():
                self._send(heapq.heappop(self._delayed)[2])
            due = min(
                [greeted + self._pause, heard + self._patience, work_at, *(each[0] for each in self._delayed[:1])]
            )
            if self._inbox or self._receive(due - time.perf_counter()):
                if self._inbox and not self._dispatch(self._inbox.pop(), handle):
                    return
                heard = greeted = time.perf_counter()
                self._pause = self.HELLO_SECONDS
            elif time.perf_counter() - heard >= self._patience:
                raise InputError(f"--server={self._server} has not answered for {self._patience:g} s.")
            elif time.perf_counter() - greeted >= self._pause:
                self.greet(hello())
                greeted, self._pause = time.perf_counter(), min(2 * self._pause, self.MAX_HELLO_SECONDS)

    @contextlib.contextmanager
    def _logging_refusals(self) -> Iterator[None]:
        try:
            yield
        except RefusedError as error:
            self.log(f"Refused a message, as {error}.")

    def _receive(self, seconds: float) -> bool:
        """Whether anything came. What needs an answer goes into the inbox."""
        ready = dict(self._poller.poll(_milliseconds(seconds)))
        for event, _ in self._events() if self._monitor in ready else ():
            self._on_event(event)
        if self._socket in ready:
            with self._logging_refusals():
                if (message := Message.read(self._read()[1])).kind != "wait":
                    self._inbox.append(message)
        return self._socket in ready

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
            self._failed, self._pause = 0, self.HELLO_SECONDS
        elif event & self._failures:
            self._failed += 1 if event == self._zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL else _FAILED_HANDSHAKES
            if self._failed >= _FAILED_HANDSHAKES:
                raise InputError(
                    f"--server={self._server} refuses this edge. Both need the same --key_file, or, without one, "
                    "the same account on one machine."
                )
