"""A first look at some captures, from which a recipe is chosen."""

import contextlib
from collections.abc import Sequence

from crews_jax.captures import opening
from crews_jax.captures.readers.capture import CaptureError
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.recipes import shows_doppler
from crews_jax.captures.recording import Catalogue
from crews_jax.captures.streams import Stream, stream_of

_ENOUGH = 7


def stream_at(path: str | None, receiver: str, recipe: Recipe) -> Stream | None:
    """None for a faulty capture, which the preparation itself reports."""
    with contextlib.suppress(CaptureError):
        return stream_of(opening.read(path, recipe), recipe, receiver=receiver)
    return None


def suit_doppler(catalogue: Catalogue, recipe: Recipe) -> list[bool]:
    """For a few captures, spread over the catalogue, whether they can show Doppler spectra."""
    pairs = (pair for each in catalogue.recordings for pair in zip(each.paths, catalogue.receivers, strict=False))
    listed: Sequence[tuple[str | None, str]] = [pair for pair in dict.fromkeys(pairs) if pair[0]]
    chosen = listed[:: max(len(listed) // _ENOUGH, 1)] if catalogue.kind == "raw" else []
    return [shows_doppler(stream) for path, receiver in chosen if (stream := stream_at(path, receiver, recipe))]
