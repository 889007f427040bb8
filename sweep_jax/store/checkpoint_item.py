"""How a checkpoint's arrays are stored. Orbax's own handlers write NumPy arrays on host 0 alone."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

import orbax.checkpoint as ocp
from flax import serialization

from sweep_jax.store import files

_FILE, _CHECKSUM = "arrays.msgpack", "checksum.json"


class HostArrays(ocp.CheckpointHandler):
    """Nested dicts of NumPy arrays that belong to the host that saves them."""

    def save(self, directory: Any, args: "Item") -> None:
        content = serialization.msgpack_serialize(args.tree, in_place=True)
        files.write_bytes(Path(directory, _FILE), content)
        files.write_json(Path(directory, _CHECKSUM), {"sha256": hashlib.sha256(content).hexdigest()})

    def restore(self, directory: Any, args: "Item | None" = None) -> Any:
        return read(Path(directory))


def read(directory: Path) -> Any:
    """The arrays of one item. Format 1 does not demand the checksum."""
    path, checksum = directory / _FILE, directory / _CHECKSUM
    if not path.exists():
        raise files.DamagedError(path, "it is missing")
    content = path.read_bytes()
    if checksum.exists() and files.read_json(checksum, ["sha256"])["sha256"] != hashlib.sha256(content).hexdigest():
        raise files.DamagedError(path, "its contents do not match their checksum")
    try:
        return serialization.msgpack_restore(content)
    except (ValueError, TypeError) as error:
        raise files.DamagedError(path, error) from None


@ocp.args.register_with_handler(HostArrays, for_save=True, for_restore=True)
@dataclasses.dataclass
class Item(ocp.args.CheckpointArgs):
    tree: Any = None
