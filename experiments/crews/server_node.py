"""The server of the testbed: it calls each round, and gathers features over loopback TCP until the deadline."""

import contextlib
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait
from pathlib import Path

import numpy as np

from experiments.crews import edge_node
from experiments.crews.edge_node import HEADER, LOOPBACK, NUMBER, framed

START_SECONDS = 300.0


class Server:
    """Receivers are numbered from 1. `trace` gains a row for every answer, in time or late."""

    def __init__(self, processes: dict[int, subprocess.Popen], links: dict[Connection, int]) -> None:
        self.processes = processes
        self.trace: list[dict[str, float]] = []
        self._links = links
        self._began: dict[int, float] = {}

    def gather(self, t: int, window: float) -> dict[int, np.ndarray]:
        """Eq 3: the flat features of round t that arrive within `window` seconds, in their order of arrival."""
        self._began[t] = time.perf_counter()
        for link in self._links:
            with contextlib.suppress(OSError):  # a dead receiver is dropped when it is next read
                link.send_bytes(NUMBER.pack(t))
        arrived: dict[int, np.ndarray] = {}
        while set(self._links.values()) - set(arrived) and (left := self._began[t] + window - time.perf_counter()) > 0:
            for receiver, answered, seconds, z in self._receive(left):
                if answered == t and seconds <= window:
                    arrived[receiver] = z
        return arrived

    def _receive(self, timeout: float) -> Iterator[tuple[int, int, float, np.ndarray]]:
        for link in wait(list(self._links), timeout):
            assert isinstance(link, Connection)
            try:
                message = link.recv_bytes()
            except (EOFError, OSError):
                del self._links[link]
                link.close()
                continue
            t, compute = HEADER.unpack_from(message)
            receiver, seconds = self._links[link], round(time.perf_counter() - self._began[t], 6)
            self.trace.append({"round": t, "receiver": receiver, "arrival_s": seconds, "compute_s": round(compute, 6)})
            yield receiver, t, seconds, np.frombuffer(message, "<f4", offset=HEADER.size)


@contextlib.contextmanager
def running(folder: Path, receivers: int) -> Iterator[Server]:
    """Start a process for each receiver, and end them all on the way out."""
    processes: dict[int, subprocess.Popen] = {}
    links: dict[Connection, int] = {}
    try:
        with socket.create_server((LOOPBACK, 0)) as listener:
            listener.settimeout(1.0)
            for receiver in range(1, receivers + 1):
                options = [f"--folder={folder}", f"--receiver={receiver}", f"--port={listener.getsockname()[1]}"]
                processes[receiver] = subprocess.Popen([sys.executable, edge_node.__file__, *options])
            give_up = time.monotonic() + START_SECONDS
            while len(links) < receivers:
                if time.monotonic() > give_up or any(process.poll() is not None for process in processes.values()):
                    raise OSError("A receiver's process did not start")
                with contextlib.suppress(TimeoutError):
                    link = framed(listener.accept()[0])
                    (links[link],) = NUMBER.unpack(link.recv_bytes(NUMBER.size))
        yield Server(processes, links)
    finally:
        for link in links:
            link.close()
        for process in processes.values():
            process.kill()
            process.wait()
