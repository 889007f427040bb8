"""What a training file says of how its samples were made."""

import json
from collections.abc import Mapping

import numpy as np

from sweep_jax.store.names import as_text

_OF_PREPARE = ("doppler_hz", "seconds", "start_s", "norms", "session")
_USUAL_FACTS = ("date", "day", "room", "location", "orientation", "repetition")


def described(arrays: Mapping[str, np.ndarray]) -> tuple[str, ...]:
    """The names of the arrays that describe the samples, and that training need not read."""
    return (*_OF_PREPARE, *_USUAL_FACTS) if "recipe" in arrays else _OF_PREPARE[:1]


def windows_overlap(arrays: Mapping[str, np.ndarray]) -> bool:
    hop, seconds = (_json_object(arrays, "recipe").get(name) for name in ("hop_seconds", "split_seconds"))
    return isinstance(hop, int | float) and isinstance(seconds, int | float) and hop < seconds


def recipe_of(arrays: Mapping[str, np.ndarray]) -> str:
    """The settings of crews-prepare as JSON, or whatever text a user's own file holds under that name.

    A recipe for raw captures gains the key `samples`: what new ones must be like to be compared with this file's.
    """
    recipe = _json_object(arrays, "recipe")
    if recipe.get("source") != "raw":
        return _text(arrays, "recipe")
    seconds = np.ravel(arrays.get("seconds", ()))
    seconds = np.unique(seconds[np.isfinite(seconds) & (seconds > 0)]) if seconds.dtype.kind in "iuf" else seconds[:0]
    lengths = sorted({float(f"{each:.2g}") for each in seconds.tolist()})
    return json.dumps(recipe | {"samples": {"seconds": lengths, "receivers": _json_object(arrays, "norms")}})


def _text(arrays: Mapping[str, np.ndarray], name: str) -> str:
    return "".join(as_text(arrays.get(name, "")))


def _json_object(arrays: Mapping[str, np.ndarray], name: str) -> dict[str, object]:
    try:
        content = json.loads(_text(arrays, name))
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}
