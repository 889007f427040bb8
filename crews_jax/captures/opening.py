"""Reading a capture as a recipe says: by the built-in readers, or by the user's own."""

from pathlib import Path

from crews_jax.captures import own_code
from crews_jax.captures.readers.capture import Capture, CaptureError
from crews_jax.captures.readers.decoded import decoded
from crews_jax.captures.readers.reader import Format, checked, format_of, read_bytes
from crews_jax.captures.recipe import Recipe


def format_for(data: bytes, recipe: Recipe) -> Format:
    if not (reader := recipe.reader):
        return format_of(data, recipe.chip, recipe.allow_cut_off)

    def read(path: Path, data: bytes) -> Capture:
        if isinstance(found := own_code.called(reader, "reader", path), Capture):
            return found
        if not isinstance(found, tuple) or len(found) != 2:
            raise CaptureError(f"your reader gives a {type(found).__name__}, where a pair (csi, time) is needed")
        return decoded(*found)

    return Format(read, getattr(own_code.load(reader, "reader"), "whole", None))


def read(path: str | None, recipe: Recipe) -> Capture:
    if path is None:
        raise CaptureError("missing (no capture for this receiver)")
    data = read_bytes(file := Path(path).expanduser())
    return checked(format_for(data, recipe).read(file, data))
