"""A pytree's arrays by their paths, which still find them after a state has gained or reordered its fields."""

from collections.abc import Mapping, Sequence

import jax
import numpy as np

from sweep_jax.errors import InputError, some_of
from sweep_jax.types import PyTree


def by_path(tree: PyTree) -> dict[str, np.ndarray]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def tree_like(like: PyTree, arrays: Mapping[str, np.ndarray], source: object) -> PyTree:
    """The `arrays` in the structure of `like`. `source` names their file in a refusal."""
    paths = by_path(like)
    if others := sorted(paths.keys() ^ arrays.keys()):
        raise InputError(f"{source} does not fit this run's state, at {some_of(others)}. Delete it to train anew.")
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[path] for path in paths])


def on_host(tree: PyTree, rows: Sequence[int]) -> PyTree:
    """Copies of some rows of each leaf, as a view would block the donation of its buffer. Keys become their words."""
    return jax.tree.map(lambda leaf: np.array(jax.random.key_data(leaf) if _is_key(leaf) else leaf)[list(rows)], tree)


def on_device(tree: PyTree, like: PyTree, device: jax.Device) -> PyTree:
    """Undo `on_host`, and an archive's loss of types that NumPy lacks, such as bfloat16."""

    def restored(leaf: np.ndarray, like: jax.ShapeDtypeStruct) -> jax.Array:
        if _is_key(like):
            return jax.random.wrap_key_data(jax.device_put(leaf, device, may_alias=False), dtype=like.dtype)
        return jax.device_put(leaf.view(like.dtype) if leaf.dtype.kind == "V" else leaf, device, may_alias=False)

    return jax.tree.map(restored, tree, like)


def _is_key(leaf: jax.Array | jax.ShapeDtypeStruct) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
