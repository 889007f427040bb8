"""How a checkpoint's arrays are stored. Orbax's own handlers write NumPy arrays on host 0 alone."""

import dataclasses
from pathlib import Path
from typing import Any

import orbax.checkpoint as ocp
from flax import serialization

from sweep_jax.store import files

_FILE = "arrays.msgpack"


class HostArrays(ocp.CheckpointHandler):
    """Nested dicts of NumPy arrays that belong to the host that saves them."""

    def save(self, directory: Any, args: "Item") -> None:
        with files.atomic_write(Path(directory, _FILE)) as partial:
            partial.write_bytes(serialization.msgpack_serialize(args.tree, in_place=True))

    def restore(self, directory: Any, args: "Item | None" = None) -> Any:
        return serialization.msgpack_restore(Path(directory, _FILE).read_bytes())


@ocp.args.register_with_handler(HostArrays, for_save=True, for_restore=True)
@dataclasses.dataclass
class Item(ocp.args.CheckpointArgs):
    tree: Any = None
