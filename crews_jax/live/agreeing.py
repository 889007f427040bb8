"""How a server that has only labels agrees with its edges on the samples, their split and their scale."""

import dataclasses
import functools
import statistics
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crews_jax.captures.norms import Norm
from crews_jax.captures.prepare.job import Samples, sessions
from crews_jax.captures.prepare.sample import MIN_DURATION_SHARE
from crews_jax.captures.prepare.training_file import SHARED_SESSIONS, training_arrays
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.recording import Catalogue
from crews_jax.captures.timeline import Clock, timeline_of
from crews_jax.config import CrewsConfig
from crews_jax.data import loading
from crews_jax.data.views import Views
from crews_jax.live.steps import Document, Steps
from sweep_jax import InputError
from sweep_jax.errors import some_of


class Agreement(NamedTuple):
    steps: Steps
    arrays: dict[str, np.ndarray]  # a training file without views
    data: Views
    digests: list[str]  # of each edge's training views, and their largest value
    peaks: list[float]


def agree(
    steps: Steps, labels: Catalogue, recipe: Recipe, complete: Callable[[list[bool]], Recipe], config: CrewsConfig
) -> Agreement:
    """`complete` chooses the recipe, from whether the edges' captures suit Doppler spectra."""
    steps.wait_for_edges()
    count = recipe.antennas_as_receivers
    endings = {f"/{at + 1}" for at in range(count or 0)}
    if count and (odd := [name for name in steps.names if name[name.rfind("/") :] not in endings]):
        raise InputError(f"--antennas_as_receivers: an edge is named as in --receiver=door/1, and not {odd[0]}.")
    labels = dataclasses.replace(labels, receivers=tuple(steps.names))
    is_cut = bool(recipe.split_seconds or labels.recordings[0].interval)
    names = [intervals[0].name for intervals in sessions(labels.recordings)]
    found = steps.ask("survey", lambda k: {"recipe": recipe.stored(), "recordings": names, "needs_clocks": is_cut})
    recipe = complete([suits for each in found for suits in each["suit_doppler"]])
    cuts, zeros, warnings = _placed(labels, [each["clocks"] for each in found], recipe)
    made = steps.ask("cut", lambda k: {"recipe": recipe.stored(), "recordings": cuts[k]})

    samples, places = _merged(made, labels, zeros, is_cut)
    warnings += [
        f"From receiver {name}: {text}" for name, own in zip(steps.names, made, strict=True) for text in own["warnings"]
    ]
    if lost := set(labels.class_order) - {labels.recordings[at].label for at in samples.source}:
        raise InputError(f"--labels: no edge has a sample of the class {some_of(sorted(lost))}. {' '.join(warnings)}")
    arrays = training_arrays(labels, samples, recipe)
    if warnings := [*labels.warnings, *warnings, *[SHARED_SESSIONS] * ("session" in arrays)]:
        arrays["warnings"] = np.array(warnings)
    sides = loading.split_of(arrays, config)._asdict()
    split = steps.ask("split", lambda k: {"sides": {side: places[rows, k].tolist() for side, rows in sides.items()}})
    moments = [each["moments"] or (0, np.zeros(recipe.bins), np.zeros(recipe.bins)) for each in split]
    stand_ins = np.array([recipe.frames, recipe.bins]), *map(np.array, zip(*moments, strict=True))
    arrays |= dict(zip(loading.AT_EDGES, stand_ins, strict=True))
    data = loading.of_arrays(arrays, config)
    ready = steps.ask("scale", functools.partial(_scale, data), is_last=True)
    return Agreement(steps, arrays, data, *([each[name] for each in ready] for name in ("digest", "peak")))


def _scale(data: Views, k: int) -> Document:
    return dict(zip(("mean", "deviation"), (np.ravel(each).tolist() for each in data.scale_of(k)), strict=True))


def _placed(labels: Catalogue, clocks: list[list], recipe: Recipe) -> tuple[list[list], np.ndarray, list[str]]:
    """For each edge, what `OwnCaptures.cut` takes. Then each recording's `Timeline.zero`, and warnings."""
    cuts, zeros, undated = [list[tuple]() for _ in clocks], [], Counter[str]()
    for at, intervals in enumerate(sessions(labels.recordings)):
        known = {k: Clock(*own[at]) for k, own in enumerate(clocks) if own and own[at]}
        timeline = timeline_of(known, intervals, recipe)
        undated.update(labels.receivers[k] for k in timeline.unplaced)
        for each in intervals:
            interval = each.interval and [moment - timeline.zero for moment in each.interval]
            for k, own in enumerate(cuts):
                own.append((each.name, interval, None if k in timeline.unplaced else timeline.offsets.get(k, 0.0)))
            zeros.append(timeline.zero)
    text = "are shorter than the others, and left out, as no clock tells whether they began late or ended early."
    return cuts, np.array(zeros), [f"{count:,} captures of receiver {name} {text}" for name, count in undated.items()]


def _merged(made: list[Document], labels: Catalogue, zeros: np.ndarray, is_cut: bool) -> tuple[Samples, np.ndarray]:
    """The samples that any edge has, without x, and each edge's number for each (sample, receiver), or -1."""
    found: dict[tuple[int, float], dict[int, tuple[int, float]]] = {}
    for k, own in enumerate(made):
        for place, (source, start, seconds) in enumerate(zip(own["source"], own["start"], own["seconds"], strict=True)):
            found.setdefault((source, start), {})[k] = place, seconds
    keys, places = sorted(found), np.full((len(found), len(made)), -1)
    seconds = np.array([statistics.median_high(each for _, each in found[key].values()) for key in keys], np.float32)
    for row, key in enumerate(keys):
        for k, (place, lasts) in found[key].items():
            places[row, k] = place if is_cut or lasts >= MIN_DURATION_SHARE * seconds[row] else -1
    source, start = np.array([key[0] for key in keys], int), np.array([key[1] for key in keys])
    norms = {name: Norm(**own["norm"]) for name, own in zip(labels.receivers, made, strict=True)}
    x = np.zeros((*places.shape, 0, 0), np.float32)
    return Samples(x, places >= 0, seconds, start + zeros[source], source, [], Counter(), norms), places
