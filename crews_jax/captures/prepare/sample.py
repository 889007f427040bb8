"""One recording to one training sample. A faulty file costs its receiver, and nothing else."""

import statistics
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crews_jax.captures import opening
from crews_jax.captures.norms import Norm, check
from crews_jax.captures.prepare.agreement import NO_NORMS, Norms, Seen
from crews_jax.captures.readers.capture import Capture, CaptureError
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.recipes import view_of
from crews_jax.captures.recording import Fault, Kind, Recording
from crews_jax.captures.spectrogram import MIN_PACKETS, Spectrogram, rebin, widar_spectrogram
from crews_jax.captures.streams import packets_by_transmitter, stream_of
from crews_jax.captures.widar import velocity_views
from crews_jax.captures.widar.matlab import as_power, read_bvp, read_dfs
from crews_jax.captures.widar_recipe import PACKET_HZ

MIN_DURATION_SHARE = 0.5  # of the recording's median; a shorter capture missed most of the gesture
_DURATION_TOLERANCE = 0.1

_Views = list[Spectrogram | CaptureError]


class Sample(NamedTuple):
    x: np.ndarray  # (receiver, frame, bin), and 0 for an absent receiver
    present: np.ndarray  # (receiver,)
    seconds: float
    faults: list[Fault]
    formats: list[str]  # what each file in use turned out to be
    seen: list[Seen] = []


def opened(path: str | None, receiver: str, recipe: Recipe) -> tuple[Capture, Seen]:
    packets = packets_by_transmitter(capture := opening.read(path, recipe))
    heard = {address: count for address, count in packets.items() if count >= MIN_PACKETS}
    return capture, Seen(receiver, str(path), heard)


def with_view(seen: Seen, view: Spectrogram) -> Seen:
    return seen._replace(transmitter=view.transmitter, layout=view.layout, reach_hz=view.reach_hz)


def make_sample(
    recording: Recording, receivers: tuple[str, ...], kind: Kind, recipe: Recipe, norms: Norms = NO_NORMS
) -> Sample:
    seen: dict[int, Seen] = {}
    x = np.zeros((len(receivers), recipe.frames, recipe.bins), np.float32)
    if kind == "raw":
        paths, (views, formats, seen) = recording.paths, _raw_views(recording, receivers, recipe, norms)
    else:
        paths = recording.paths * len(receivers)
        try:
            views = _dfs_views(recording, recipe) if kind == "dfs" else _bvp_views(recording, recipe)
        except CaptureError as error:
            fault = Fault(recording.name, "", str(paths[0]), error.cause)
            return Sample(x, np.zeros(len(receivers), bool), 0.0, [fault], [])

    length, seconds = _durations([view for view in views if isinstance(view, Spectrogram)])
    present, faults = np.zeros(len(receivers), bool), []
    for index, view in enumerate(views):
        if isinstance(view, Spectrogram):
            view = _compare_duration(view, length, seconds, recipe)
        place = recording.name, receivers[index], paths[index] or ""
        if isinstance(view, Spectrogram):
            x[index], present[index] = view.x, True
            faults += [Fault(*place, remark, skipped=False) for remark in view.remarks]
            if index in seen:
                seen[index] = with_view(seen[index], view)
        else:
            faults.append(Fault(*place, view.cause))
    if kind == "raw":
        formats = [name for name, is_used in zip(formats, present, strict=True) if is_used]
    else:
        formats = [f"Widar {kind.upper()}"] if present.any() else []
    return Sample(x, present, seconds, faults, formats, list(seen.values()))


def _raw_views(
    recording: Recording, receivers: tuple[str, ...], recipe: Recipe, norms: Norms
) -> tuple[_Views, list[str], dict[int, Seen]]:
    views: _Views = []
    formats, seen, length = [""] * len(recording.paths), {}, None
    for index, (receiver, path) in enumerate(zip(receivers, recording.paths, strict=True)):
        try:
            (capture, seen[index]), norm = opened(path, receiver, recipe), norms.get(receiver, Norm())
            if recipe.recipe == "widar":
                view = widar_spectrogram(capture, recipe, length)
            else:
                view = view_of(stream_of(capture, recipe, norm.transmitter, receiver), recipe)
            check(view, norm, recipe)
            views.append(view)
            formats[index], length = capture.format, length or len(capture.time)
        except CaptureError as error:
            views.append(error)
    return views, formats, seen


def _dfs_views(recording: Recording, recipe: Recipe) -> _Views:
    spectra = read_dfs(Path(str(recording.paths[0])))
    length = spectra.shape[1]
    columns = (recipe.frame_times(length / PACKET_HZ) * PACKET_HZ).astype(int)
    views: _Views = []
    for power in spectra[:, np.minimum(columns, length - 1)] * (columns < length)[:, None]:
        try:
            views.append(Spectrogram(np.sqrt(rebin(as_power(power), recipe)), length / PACKET_HZ))
        except CaptureError as error:  # the authors' tool leaves zeros for a capture that it cannot read
            views.append(error)
    return views


def _bvp_views(recording: Recording, recipe: Recipe) -> _Views:
    profile = read_bvp(Path(str(recording.paths[0])))
    seconds = len(profile) / velocity_views.FRAME_HZ
    views = velocity_views.project_views(profile, int(recording.facts["location"]), int(recording.facts["orientation"]))
    smooth = velocity_views.smooth_views(views, recipe.frame_times(seconds))
    return [Spectrogram(np.sqrt(power), seconds) for power in rebin(smooth, recipe)]


def _durations(views: list[Spectrogram]) -> tuple[float, float]:
    """The median capture's length without its long gaps, and the recording's. A gap counts only if all have one."""
    length = statistics.median_high([view.seconds - view.silence for view in views] or [0.0])
    if not views or any(not view.silence and view.seconds >= MIN_DURATION_SHARE * length for view in views):
        return length, length
    return length, statistics.median_high(view.seconds for view in views)


def _compare_duration(view: Spectrogram, length: float, seconds: float, recipe: Recipe) -> Spectrogram | CaptureError:
    lasts = f"lasts {view.seconds:.2f} s, and the recording {seconds:.2f} s"
    if view.seconds < MIN_DURATION_SHARE * min(length, recipe.seconds or length):
        return CaptureError(f"cut off: {lasts}")
    if abs(view.seconds - seconds) > _DURATION_TOLERANCE * seconds and not recipe.seconds:
        return view._replace(remarks=(*view.remarks, f"{lasts}; --seconds gives all receivers one time axis"))
    return view
