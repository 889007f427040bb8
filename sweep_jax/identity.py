"""A run's identity: a hash of its whole config and of its data."""

import dataclasses
import functools
import hashlib
import json
import types
from typing import Any

import jax
import numpy as np

from sweep_jax.settings import settings_of


def stored_values(config: Any) -> dict[str, Any]:
    """The config as JSON values, as typed. A user's object stands as its name and a hash of its definition.

    A setting that was added to a released config is left out while it has its default.
    """
    values = {name: _stored(getattr(config, name)) for name in settings_of(config.__class__)}
    defaults = added_defaults(config.__class__)
    return {name: value for name, value in values.items() if name not in defaults or value != defaults[name]}


def added_defaults(config_type: type) -> dict[str, Any]:
    """What stands for each setting that `stored_values` may leave out."""
    return {name: _stored(field.cast(field.default)) for name, field in settings_of(config_type).items() if field.added}


def data_settings(config: Any) -> dict[str, Any]:
    """The stored values of the settings that say which data to load."""
    settings = settings_of(config.__class__)
    return {name: value for name, value in stored_values(config).items() if settings[name].data}


def fingerprint(data: Any) -> str:
    """A hash of the shapes, types and contents of a pytree's arrays."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(data):
        array = np.ascontiguousarray(leaf)
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:16]


def run_id(algorithm_name: str, config: Any, data_fingerprint: str) -> str:
    """Sixteen hex digits. The fingerprint stands for the data settings, so moving a data file changes nothing."""
    settings = settings_of(config.__class__)
    values = {name: value for name, value in stored_values(config).items() if not settings[name].data}
    text = json.dumps([algorithm_name, values, data_fingerprint], sort_keys=True)
    # A letter first, so that no CSV reader takes an id such as 1234e56 for a number.
    return "r" + hashlib.sha256(text.encode()).hexdigest()[:15]


def _stored(value: Any) -> Any:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if type(value) is tuple:
        return [_stored(item) for item in value]
    name = getattr(value, "__name__", type(value).__name__)
    return f"{name}#{hashlib.sha256(_definition(value).encode()).hexdigest()[:8]}"


def _definition(value: Any, depth: int = 0) -> str:
    """Text that is equal in every process for equal objects, and changes with their own code or parameters."""
    if depth > 8:  # a function may close over itself
        return type(value).__name__
    parts: Any
    if isinstance(value, types.CodeType):
        parts = [value.co_code, value.co_names, value.co_consts]
    elif isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, cells]
    elif isinstance(value, functools.partial):
        parts = [value.func, value.args, value.keywords]
    elif isinstance(value, np.ndarray | jax.Array):
        return fingerprint(value)
    elif isinstance(value, dict):
        parts = sorted(value.items(), key=lambda item: str(item[0]))
    elif isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, set | frozenset):
        parts = sorted(value, key=repr)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
        methods = [vars(type(value)).get(name) for name in ("__call__", "setup")]
        parts = [type(value).__qualname__, fields, methods]
    elif hasattr(value, "__wrapped__"):
        parts = [value.__wrapped__]
    elif " at 0x" in repr(value):  # an address differs between processes
        parts = [type(value).__qualname__, getattr(value, "__dict__", {}), vars(type(value)).get("__call__")]
    else:
        return repr(value)
    return "(" + ",".join(_definition(part, depth + 1) for part in parts) + ")"
