"""The arrays of a CREWS training file, from a catalogue and its samples."""

import json
from collections import Counter

import numpy as np

from crews_jax.captures.prepare.job import Samples
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.recipes import BUILT_IN
from crews_jax.captures.recording import Catalogue, Recording
from crews_jax.captures.widar import velocity_views

SHARED_SESSIONS = (
    "Some class occurs in only one recording, so a split holds out whole intervals, of recordings that training has "
    "seen. That flatters a model. Record each class in several sessions."
)


def training_arrays(
    catalogue: Catalogue, samples: Samples, recipe: Recipe, test: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """The samples with at least one receiver present. They move up inside `samples.x`, which is not copied."""
    kept = np.flatnonzero(samples.present.any(axis=1))
    for row, source in enumerate(kept):
        samples.x[row] = samples.x[source]
    recordings = [catalogue.recordings[index] for index in samples.source[kept]]
    labels = {recording.label for recording in recordings}
    codes = {name: code for code, name in enumerate(name for name in catalogue.class_order if name in labels)}
    arrays = {
        "x": samples.x[: len(kept)],
        "label": np.array([codes[recording.label] for recording in recordings], np.int32),
        "present": samples.present[kept],
        "class_names": np.array(list(codes)),
        "receiver_names": np.array(catalogue.receivers),
        "recording": np.array([recording.name for recording in recordings]),
        "seconds": samples.seconds[kept],
        "recipe": np.array(recipe.as_json(catalogue.kind)),
    }
    if catalogue.kind == "raw":
        norms = {receiver: norm._asdict() for receiver, norm in samples.norms.items()}
        arrays["norms"] = np.array(
            json.dumps({name: {k: v for k, v in norm.items() if v} for name, norm in norms.items()})
        )
    if recipe.recipe in BUILT_IN and BUILT_IN[recipe.recipe].is_doppler:
        arrays["doppler_hz"] = recipe.doppler_hz
    if recipe.split_seconds or recordings[0].interval:
        arrays["start_s"] = samples.start[kept]
    if _needs_intervals_apart(recordings):
        arrays["session"] = arrays["recording"]
        arrays["recording"] = np.array([f"{each.name} at {(each.interval or [0])[0]:.15g} s" for each in recordings])
    for fact in recordings[0].facts:
        values = [str(recording.facts[fact]) for recording in recordings]
        are_numbers = all(value.isdecimal() and len(value) <= 18 for value in values)
        arrays[fact] = np.array([int(value) for value in values] if are_numbers else values)
    if test is not None:
        arrays["test"] = test[samples.source[kept]]
    if catalogue.kind == "bvp":
        arrays["note"] = np.array(velocity_views.NOTE)
    return arrays


def _needs_intervals_apart(recordings: list[Recording]) -> bool:
    """Whether some class has all its intervals in one recording, so that no whole recording could test it."""
    counts = Counter(label for label, _ in {(each.label, each.name) for each in recordings})
    return any(each.interval for each in recordings) and min(counts.values()) < 2
