"""The recipes by name, a user's own among them, and which suits a lab's captures."""

import dataclasses
import functools
import statistics
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from crews_jax.captures import motion, own_code
from crews_jax.captures.amplitude import DOPPLER_PACKET_HZ, amplitudes
from crews_jax.captures.readers.capture import CaptureError
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.spectrogram import Spectrogram, checked_moments, ratio_spectra
from crews_jax.captures.streams import Stream
from sweep_jax import InputError
from sweep_jax.parts.loading import names_a_file
from sweep_jax.types import Value

_OF_DOPPLER = ("window_seconds", "max_doppler_hz")


class Steps(NamedTuple):
    view: Callable[[Stream, Recipe], Spectrogram] | None  # None for one that needs the whole capture, unaltered
    unused: tuple[str, ...] = ()  # the settings that it would ignore
    defaults: Mapping[str, Value] = {}
    bins: str = "bin"  # what they are, and their values, for a picture
    quantity: str = "value"

    @property
    def is_doppler(self) -> bool:
        return self.bins == _DOPPLER[0]


_DOPPLER = "Doppler (Hz)", "square root of power"
_OF_STREAMS = ("transmitter", "split_seconds", "hop_seconds", "antennas_as_receivers")
BUILT_IN = {
    "motion": Steps(motion.motion, (*_OF_DOPPLER, "relative", "bins"), motion.SHAPE, "measure of motion", "level"),
    "ratio": Steps(ratio_spectra, ("relative",), {}, *_DOPPLER),
    "amplitude": Steps(amplitudes, _OF_DOPPLER, {"frames": 64}, "bin of subcarriers", "amplitude"),
    "widar": Steps(None, (*_OF_STREAMS, "window_seconds", "relative"), {}, *_DOPPLER),
}


def steps_of(name: str) -> Steps:
    if name in BUILT_IN:
        return BUILT_IN[name]
    if not names_a_file(name):
        raise InputError(f"--recipe={name}: must be one of {', '.join(BUILT_IN)}, or your own as FILE.py:NAME.")
    own_code.load(name, "recipe")
    return Steps(functools.partial(_own_view, name))


def view_of(stream: Stream, recipe: Recipe) -> Spectrogram:
    if (view := steps_of(recipe.recipe).view) is None:
        raise CaptureError(f"the {recipe.recipe} recipe takes only whole captures; --recipe=ratio takes parts")
    return view(stream, recipe)


def _own_view(name: str, stream: Stream, recipe: Recipe) -> Spectrogram:
    checked_moments(stream.time)
    view = own_code.called(name, "recipe", stream._replace(csi=stream.csi.copy()), recipe)  # windows may overlap
    if not isinstance(view, Spectrogram):
        view = Spectrogram(view, stream.time[-1], stream.remarks, 0.0, stream.transmitter, stream.layout)
    x, shape = np.asarray(view.x), (recipe.frames, recipe.bins)
    if x.shape != shape or x.dtype.kind not in "biuf":
        raise CaptureError(
            f"your recipe gives {x.dtype} of shape {x.shape}, where real numbers of shape {shape} are needed; "
            "--frames and --bins set that shape"
        )
    if not np.isfinite(x).all():
        raise CaptureError("your recipe gives NaN or infinity")
    return view._replace(x=x)


def shows_doppler(stream: Stream) -> bool:
    return bool(stream.csi.shape[2] > 1 and len(stream.time) >= 0.9 * DOPPLER_PACKET_HZ * stream.time[-1])


def completed(recipe: Recipe, given: Iterable[str], suit_doppler: Callable[[], list[bool]]) -> Recipe:
    """With a recipe's name if none was `given`, by `shows_doppler` for some captures, and with its own defaults."""
    name, given = recipe.recipe, set(given)
    if "recipe" not in given:
        usable = [each for each in ("motion", "ratio") if given.isdisjoint(BUILT_IN[each].unused)] or ["ratio"]
        name = "ratio" if len(usable) > 1 and statistics.median_high(suit_doppler() or [True]) else usable[0]
    name = name.lower() if name.lower() in BUILT_IN else name
    defaults = {setting: value for setting, value in steps_of(name).defaults.items() if setting not in given}
    return dataclasses.replace(recipe, recipe=name, **defaults)
