"""A serving edge that needs only NumPy, onnxruntime and pyzmq: python edge_without_jax.py HOST:PORT MODEL NUMBER VIEWS

It answers each call from VIEWS/<recording>.npy, a float32 view of shape (time, feature). It has no key, so it suits a
server on loopback, such as at the end of an SSH tunnel.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
import zmq

server, model, receiver, views = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4])
encoder = onnxruntime.InferenceSession(model / f"encoder_{receiver}.onnx")
digest = json.loads((model / "model.json").read_text())["files"][f"encoder_{receiver}.onnx"]
socket = zmq.Context().socket(zmq.DEALER)
socket.linger = 500
socket.connect(f"tcp://{server}")


def send(kind: str, *arrays: np.ndarray, **fields: object) -> None:
    header = {"protocol": 1, "kind": kind, "shapes": [array.shape for array in arrays], **fields}
    socket.send_multipart([json.dumps(header).encode(), b"".join(array.tobytes() for array in arrays)])


while True:
    if not socket.poll(250):
        send("hello", receiver=receiver, digest=digest)
        continue
    call, began = json.loads(socket.recv_multipart()[0]), time.perf_counter()
    if call["kind"] in ("finished", "dismissed"):
        send("goodbye")
        sys.exit(call.get("cause"))
    if call["kind"] != "call":
        continue
    if found := [path for path in views.glob("*.npy") if path.stem == call["recording"]]:
        (z,) = encoder.run(None, {"view": np.load(found[0])[None]})
        seconds = time.perf_counter() - began
        send("features", z.astype("<f4"), np.ones(1, np.uint8), ticket=call["ticket"], windows=1, compute_s=seconds)
    else:
        send("absent", ticket=call["ticket"])
