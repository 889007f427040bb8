"""One receiver of the testbed: a process that runs an exported encoder, and needs only JAX and NumPy.

The server sends a round's number. The node answers with that number, its compute time and its features.
"""

import contextlib
import socket
import struct
import threading
import time
from multiprocessing.connection import Connection
from pathlib import Path

import jax
import numpy as np
from absl import app, flags

LOOPBACK = "127.0.0.1"
NUMBER = struct.Struct("<i")  # a receiver's in its greeting, and a round's in the server's call
HEADER = struct.Struct("<id")  # the round and the compute time, before the float32 features


def framed(connection: socket.socket) -> Connection:
    """Whole messages of bytes over TCP, sent at once."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setblocking(True)
    return Connection(connection.detach())


def serve(folder: Path, receiver: int, port: int) -> None:
    encode = jax.jit(
        jax.export.deserialize(bytearray((folder / "model" / f"encoder_{receiver}.bin").read_bytes())).call
    )
    with np.load(folder / f"input_{receiver}.npz", allow_pickle=False) as stored:
        views, link_delay = stored["views"], stored["link_delay"]
    np.asarray(encode(views[0]))  # compile before the clock starts
    server, sending = framed(socket.create_connection((LOOPBACK, port))), threading.Lock()

    def send(message: bytes) -> None:
        with sending, contextlib.suppress(OSError):
            server.send_bytes(message)

    send(NUMBER.pack(receiver))
    with contextlib.suppress(EOFError, OSError):  # the server has gone
        while True:
            (t,) = NUMBER.unpack(server.recv_bytes())
            began = time.perf_counter()
            z = np.asarray(encode(views[t]), "<f4")
            # Loopback has next to no delay, so a timer stands in for the link.
            link = threading.Timer(
                float(link_delay[t]), send, [HEADER.pack(t, time.perf_counter() - began) + z.tobytes()]
            )
            link.daemon = True
            link.start()


if __name__ == "__main__":
    FOLDER = flags.DEFINE_string("folder", None, "The testbed's folder.", required=True)
    RECEIVER = flags.DEFINE_integer("receiver", None, "This receiver's number, from 1.", required=True)
    PORT = flags.DEFINE_integer("port", None, "The server's port on loopback.", required=True)
    app.run(lambda argv: serve(Path(FOLDER.value), RECEIVER.value, PORT.value))
