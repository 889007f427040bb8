"""Classify raw captures with a trained run, by the recipe that it was trained with.

  crews-predict --run=results/lab --manifest=new/manifest.csv --out=predictions
  crews-predict --run=results/lab --manifest=today.csv --follow
  cat /dev/ttyUSB0 | crews-predict --run=results/lab --receiver=door --follow

It writes predictions.csv, and faults.csv with every file that was skipped or deserves a look. Labels are optional, and
any receiver may be missing. A capture that cannot be compared with the training samples gets no prediction.
With --follow it reads captures that are still growing, and answers each new window with its time.
"""

import dataclasses
import functools
import math
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, cast

import jax
import numpy as np
from absl import flags

from crews_jax.captures.following.follower import Follower, require_windows
from crews_jax.captures.following.sources import GrowingFile, Source, pipes
from crews_jax.captures.prepare import findings
from crews_jax.captures.prepare.job import Samples, make_samples
from crews_jax.captures.prepare.manifest import read_manifest
from crews_jax.captures.readers.capture import UNIX_TIMES
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.recording import Catalogue, Fault
from crews_jax.commands import links, one_run, recipe_flags
from crews_jax.commands.prepare import print_faults
from crews_jax.commands.refusals import refuse_given
from crews_jax.inference import predictor
from crews_jax.live.collator import Answers, Collator
from crews_jax.live.following import follow
from sweep_jax import InputError
from sweep_jax.commands.program import run_program
from sweep_jax.commands.terminal import progress_bar
from sweep_jax.errors import some_of, warn
from sweep_jax.store import files
from sweep_jax.store.folder import environment, new_folder

if TYPE_CHECKING:
    import pandas as pd

FLAGS = flags.FLAGS


def _unchecked(recipe: Recipe, model: predictor.Predictor) -> list[str]:
    text = (
        "The model's training file does not say which transmitter, bandwidth and antennas its captures had, so the new "
        "ones are not checked against them. To have them checked, make that file again with crews-prepare, and train."
    )
    return [text] * (recipe.recipe != "widar" and not any(norm.layout for norm in model.norms().values()))


def _samples(catalogue: Catalogue, recipe: Recipe, model: predictor.Predictor) -> Samples:
    """The captures as in training. Their faults advise no flag of crews-prepare that this command lacks."""
    known = set(FLAGS)
    try:
        with tempfile.TemporaryDirectory() as parts, progress_bar() as update:
            progress = functools.partial(update, "Reading")
            samples = make_samples(catalogue, recipe, Path(parts), FLAGS.workers, progress, model.norms())
    except InputError as error:
        raise InputError(findings.for_flags(str(error), known)) from None
    samples.faults = [fault._replace(cause=findings.for_flags(fault.cause, known)) for fault in samples.faults]
    return samples


def _accuracy(table: "pd.DataFrame") -> str:
    """Over all labelled samples, so that skipping the hard ones cannot raise it."""
    if (labelled := table[table["label"] != ""]).empty:
        return ""
    text = f" Accuracy: {(labelled['label'] == labelled['prediction']).mean():.1%} of {len(labelled):,} labelled"
    unanswered = np.count_nonzero(labelled["receivers"] == 0)
    return text + f", of which {unanswered:,} without a prediction count as wrong" * bool(unanswered) + "."


def _model() -> predictor.Predictor:
    if not Path(FLAGS.run or "", predictor.CARD).expanduser().is_file():
        return predictor.of_run(one_run.load())
    refuse_given(("run_id", *one_run.OVERRIDES), "with an exported model")
    return predictor.of_export(FLAGS.run)


def _matched(catalogue: Catalogue, model: predictor.Predictor) -> Catalogue:
    """The catalogue with the model's receivers, in the model's order."""
    names, places = model.receiver_names, [model.receiver(name) for name in catalogue.receivers]
    strangers = [name for name, place in zip(catalogue.receivers, places, strict=True) if place is None]
    text = f"The model has no receiver {some_of(strangers)}; it has {some_of(names, 16)}."
    if len(strangers) == len(places):
        raise InputError(f"--manifest={FLAGS.manifest}: {text}")
    catalogue = catalogue.with_receivers(names, [places.index(k) if k in places else None for k in range(len(names))])
    warnings = [*catalogue.warnings, *[f"{text} Those captures are not used."] * bool(strangers)]
    if unknown := [label for label in catalogue.class_order if model.class_name(label) is None]:
        warnings.append(f"The model has no class {some_of(unknown)}, so those recordings count as wrong.")
    return dataclasses.replace(catalogue, warnings=tuple(warnings))


def _catalogue(model: predictor.Predictor, recipe: Recipe) -> Catalogue:
    listed = read_manifest(FLAGS.manifest, needs_labels=False, labels_path=FLAGS.labels)
    return _matched(listed.by_antenna(recipe.antennas_as_receivers), model)


def _write_origin(out: Path, model: predictor.Predictor, warnings: list[str]) -> None:
    origin = {"command": "crews-predict", "run": FLAGS.run, "run_id": FLAGS.run_id, "model": dict(model.card)}
    files.write_json(out / "manifest.json", origin | {"warnings": warnings} | environment(), indent=1)


def _sources(model: predictor.Predictor, recipe: Recipe) -> tuple[str, dict[int, tuple[Source, float | None]]]:
    """The recording's name, and each receiver's bytes with the time at which they began, if that is stated."""
    if not FLAGS.manifest:
        count, name = recipe.antennas_as_receivers, FLAGS.receiver or ""
        names = [f"{name}/{at + 1}" for at in range(count)] if count else [name]
        if None in (places := list(map(model.receiver, names))):
            raise InputError(
                "--follow needs a --manifest, or for standard input the --receiver that it comes from. The model has "
                f"{some_of(model.receiver_names, 16)}."
            )
        return "live", {cast(int, k): (pipe, None) for k, pipe in zip(places, pipes(len(places)), strict=True)}
    refuse_given(["receiver"], "with --manifest")
    catalogue = _catalogue(model, recipe)
    warn(*catalogue.warnings)
    first, *others = catalogue.recordings
    if others or first.interval:
        raise InputError(f"--manifest={FLAGS.manifest}: --follow takes one recording, with a row for each receiver.")
    if any(start is not None and start < UNIX_TIMES for start in first.began):
        raise InputError(f"--manifest={FLAGS.manifest}: with --follow, began_s is Unix time, or a date and time.")
    paths, began = dict(enumerate(first.paths)), dict(enumerate(first.began))
    for path in filter(None, first.paths):
        if not Path(path).exists():
            links.log(f"Waiting for {path} to appear.")
        elif not Path(path).is_file():
            raise InputError(f"{path} is not a regular file. Give a pipe or a serial port as standard input.")
    return first.name, {k: (GrowingFile(Path(path)), began.get(k)) for k, path in paths.items() if path}


def _follow(model: predictor.Predictor, recipe: Recipe) -> None:
    refuse_given(("labels", "workers"), "with --follow")
    require_windows(recipe)
    (recording, sources), names, norms = _sources(model, recipe), model.receiver_names, model.norms()
    out = new_folder(FLAGS.out, "crews-predict")

    def log(text: str) -> None:
        links.log(findings.for_flags(text, set(FLAGS)), copy=out / "follow.log")

    followers = {
        k: functools.partial(Follower, source, names[k], recipe, norms[names[k]], log, began)
        for k, (source, began) in sources.items()
    }
    warn(*(warnings := _unchecked(recipe, model)))
    _write_origin(out, model, warnings)
    with Answers(model, recipe.hop, recording, out) as answers:
        collator = Collator({k: names[k] for k in sources}, FLAGS.window, log)
        follow(model, followers, collator, answers, FLAGS.idle_seconds or math.inf)
    if not answers.count:
        raise InputError("No capture held a whole window that could be used.")
    log(f"Classified {answers.count:,} windows into {out / 'predictions.csv'}.")


def _run() -> None:
    jax.config.update("jax_platforms", "cpu")  # as in crews-prepare
    if not FLAGS.follow:
        refuse_given(("receiver", "window", "idle_seconds"), "without --follow")
        if not FLAGS.manifest:
            raise InputError("--manifest is needed: a CSV file with the columns recording, receiver and path.")
    model = _model()
    cut = {name: getattr(FLAGS, name) for name in recipe_flags.OF_WINDOWS if FLAGS[name].present}
    recipe = recipe_flags.with_windows(recipe_flags.with_reading_flags(model.recipe()), model, cut)
    (_follow if FLAGS.follow else _predict)(model, recipe)


def _predict(model: predictor.Predictor, recipe: Recipe) -> None:
    import pandas as pd

    catalogue = _catalogue(model, recipe)
    warn(*(known_at_once := [*catalogue.warnings, *_unchecked(recipe, model)]))
    out = new_folder(FLAGS.out, "crews-predict")
    samples = _samples(catalogue, recipe, model)
    print_faults([fault for fault in samples.faults if fault.path])
    loss = findings.loss(catalogue, samples, "crews-predict")
    if not samples.present.any():
        raise InputError(f"No recording could be read, so nothing is written: {loss.text}")

    recordings, heard = [catalogue.recordings[at] for at in samples.source], samples.present.sum(axis=1)
    logits = model.logits(samples.x, samples.present)
    start = samples.start if recipe.split_seconds or recordings[0].interval else None
    table = model.table([each.name for each in recordings], logits, heard, start)
    summary = f"Predicted {np.count_nonzero(heard):,} of {len(table):,} samples."
    if catalogue.class_order:
        table["label"] = [model.class_name(each.label) or each.label for each in recordings]
        summary += _accuracy(table)
    warnings = [*known_at_once, *findings.remarks(samples.faults), *filter(None, [loss.text])]
    files.write_csv(out / "predictions.csv", table)
    files.write_csv(out / "faults.csv", pd.DataFrame(samples.faults, columns=Fault._fields))
    _write_origin(out, model, warnings)
    warn(*warnings[len(known_at_once) :])
    if model.card["note"]:
        print(f"The model's data: {model.card['note']}")
    print(f"{summary}\nWrote {out / 'predictions.csv'}.", flush=True)
    if loss.is_most:
        raise InputError(f"Most of the captures could not be used; {out / 'faults.csv'} says why.")


def main() -> None:
    one_run.define_flags("The result folder of crews-sweep or crews-server, or a folder of crews-export.")
    flags.DEFINE_string("manifest", None, "A CSV file with the columns recording, receiver, path and maybe label.")
    flags.DEFINE_string("out", None, "A new folder; by default one under results/.")
    flags.DEFINE_integer("workers", None, "Processes. By default, every core that the job can use.", 1, 1024)
    flags.DEFINE_string(
        "labels", None, "A CSV file with the manifest's labels: recording, label, maybe start_s, end_s."
    )
    links.define_follow_flags("Read captures that are still growing, and answer each new window.")
    flags.DEFINE_string("receiver", None, "With --follow: the receiver whose capture is standard input.")
    links.define_seconds("window", 0.5, "With --follow: how long a window waits for the other receivers.")
    recipe_flags.define_window_flags()
    recipe_flags.define_reading_flags()
    run_program(_run, __doc__)


if __name__ == "__main__":
    main()
