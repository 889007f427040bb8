"""A run's identity: a hash of its whole config, of its data and of what a user's own code computes in it."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from sweep_jax import own
from sweep_jax.parts.digest import digest, source_digest
from sweep_jax.settings import settings_of
from sweep_jax.types import Json, PyTree, Value

T = TypeVar("T")


def stored_values(config: Any, labels: Mapping[str, str] = {}) -> dict[str, Json]:
    """The config as JSON values, as typed, followed by its parts' settings. `labels` stand for a user's objects.

    A setting that was added to a released config is left out while it has its default.
    """
    values = {name: labels.get(name) or getattr(config, name) for name in settings_of(config.__class__)}
    values = {name: _stored(value) for name, value in (values | own.part_values(config)).items()}
    defaults = added_defaults(config.__class__)
    return {name: value for name, value in values.items() if name not in defaults or value != defaults[name]}


def added_defaults(config_type: type) -> dict[str, Any]:
    """What stands for each setting that `stored_values` may leave out."""
    return {name: _stored(field.cast(field.default)) for name, field in settings_of(config_type).items() if field.added}


def data_settings(config: Any) -> dict[str, Json]:
    """The stored values of the settings that say which data to load."""
    fields = [field for field in settings_of(config.__class__).values() if field.data]
    values = {field.name: _stored(getattr(config, field.name)) for field in fields}
    defaults = added_defaults(config.__class__)
    return {name: value for name, value in values.items() if name not in defaults or value != defaults[name]}


def as_arrays(config: T) -> T:
    """The config with its traced numbers in the types that training gives them."""
    return jax.tree.map(
        lambda value: np.array(value, np.int32 if isinstance(value, int) else jnp.result_type(float)), config
    )


def fingerprint(data: PyTree) -> str:
    """A hash of the shapes, types and contents of a pytree's arrays.

    It leaves out the fields of a dataclass whose metadata marks them as `added` after a release, so run ids stay.
    """
    added = _added_fields(data)
    return _hash_of(dataclasses.replace(data, **dict.fromkeys(added)) if added else data)


def added_fingerprint(data: PyTree) -> str:
    """A hash of the fields that `fingerprint` leaves out, or "" if they hold nothing."""
    return _hash_of(added) if (added := _added_fields(data)) else ""


def _added_fields(data: PyTree) -> dict[str, PyTree]:
    fields = dataclasses.fields(data) if dataclasses.is_dataclass(data) else ()
    values = {field.name: getattr(data, field.name) for field in fields if field.metadata.get("added")}
    return {name: value for name, value in values.items() if value is not None}


def _hash_of(data: PyTree) -> str:
    running = hashlib.sha256()
    for leaf in jax.tree.leaves(data):
        array = np.ascontiguousarray(leaf)
        running.update(f"{array.dtype}{array.shape}".encode())
        running.update(array.reshape(-1).view(np.uint8).data)
    return running.hexdigest()[:16]


def group_id(config: Any, labels: Mapping[str, str], data_fingerprint: str) -> str:
    """A hash of what the runs of one compile group share."""
    traced = {name for name, field in own.all_settings([config]).items() if field.is_leaf or field.data}
    values = {name: value for name, value in stored_values(config, labels).items() if name not in traced}
    return digest([json.dumps(values, sort_keys=True), data_fingerprint])


def run_id(algorithm_name: str, config: Any, data_fingerprint: str, digests: Mapping[str, str]) -> str:
    """Sixteen characters. The fingerprint stands for the data settings, so moving a data file changes nothing."""
    of_data = {name for name, field in settings_of(config.__class__).items() if field.data}
    used = {name: digests[name] for name in own.own_objects(config)}
    values = {name: value for name, value in stored_values(config, used).items() if name not in of_data}
    text = json.dumps([algorithm_name, values, data_fingerprint], sort_keys=True)
    # A letter first, so that no CSV reader takes an id such as 1234e56 for a number.
    return "r" + hashlib.sha256(text.encode()).hexdigest()[:15]


def _stored(value: Value) -> Any:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if type(value) is tuple:
        return [_stored(item) for item in value]
    return f"{own.name_of(value)}#{source_digest(value)[:8]}"
