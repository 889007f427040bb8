"""Messages: a JSON header, and the little-endian bytes of arrays whose shapes and types the reader knows already."""

import json
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar, cast

import jax
import numpy as np

from sweep_jax.types import Json, PyTree

PROTOCOL = 1
MAX_HEADER_BYTES = 2**16
_Field = TypeVar("_Field")


class RefusedError(Exception):
    """A message that is not what the protocol allows. It costs nothing but itself."""


def frames(kind: str, arrays: PyTree = None, **fields: object) -> list[bytes]:
    leaves = [np.asarray(leaf) for leaf in jax.tree.leaves(arrays)]
    header = {"protocol": PROTOCOL, "kind": kind, "shapes": [leaf.shape for leaf in leaves], **fields}
    return [json.dumps(header).encode(), b"".join(np.asarray(a, a.dtype.newbyteorder("<")).tobytes() for a in leaves)]


def as_document(content: object) -> np.ndarray:
    """JSON as a payload, where a header would be too short for it."""
    return np.frombuffer(json.dumps(content).encode(), np.uint8)


def size_of(like: PyTree) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(like))


class Message(NamedTuple):
    fields: dict[str, object]
    payload: bytes

    @classmethod
    def read(cls, parts: Sequence[bytes]) -> "Message":
        if len(parts) != 2 or len(parts[0]) > MAX_HEADER_BYTES:
            raise RefusedError("it is not a short header and a payload")
        try:
            fields = json.loads(parts[0])
        except (ValueError, RecursionError):
            raise RefusedError("its header is not JSON") from None
        if not isinstance(fields, dict) or fields.get("protocol") != PROTOCOL:
            raise RefusedError(f"it is not of protocol {PROTOCOL}; run one release on all machines")
        return cls(fields, parts[1])

    @property
    def kind(self) -> str:
        return self.get("kind", str)

    def get(self, name: str, kind: type[_Field], least: float = 0, most: float = math.inf) -> _Field:
        """A field of this type. A number must lie between `least` and `most`."""
        value = self.fields.get(name)
        if type(value) is not kind or (isinstance(value, int | float) and not least <= value <= most):
            raise RefusedError(f"its {name} is missing, of another type or out of range")
        return cast(_Field, value)

    def document(self) -> dict[str, Json]:
        try:
            if isinstance(content := json.loads(self.payload), dict):
                return content
        except (ValueError, RecursionError):
            pass
        raise RefusedError("its payload is not a JSON object")

    def arrays(self, like: PyTree) -> PyTree:
        """The payload, as finite arrays with the structure, shapes and types of `like`."""
        arrays = self.unchecked_arrays(like)
        if not all(np.isfinite(array).all() for array in jax.tree.leaves(arrays)):
            raise RefusedError("it holds NaN or infinity")
        return arrays

    def unchecked_arrays(self, like: PyTree) -> PyTree:
        """As `arrays`, for a reader that judges the values itself."""
        leaves, structure = jax.tree.flatten(like)
        if self.fields.get("shapes") != [list(leaf.shape) for leaf in leaves]:
            raise RefusedError(f"its arrays have the wrong shapes, where the first must be {leaves[0].shape}")
        if len(self.payload) != size_of(like):
            raise RefusedError(f"it is {'cut short' if len(self.payload) < size_of(like) else 'oversized'}")
        arrays, start = [], 0
        for leaf in leaves:
            array = np.frombuffer(self.payload, leaf.dtype.newbyteorder("<"), math.prod(leaf.shape), start)
            arrays.append(array.astype(leaf.dtype, copy=False).reshape(leaf.shape))
            start += array.nbytes
        return jax.tree.unflatten(structure, arrays)
