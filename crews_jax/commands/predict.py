"""Classify raw captures with a trained run, by the recipe that it was trained with.

  crews-predict --run=results/lab --manifest=new/manifest.csv --out=predictions

It writes predictions.csv, and faults.csv with every file that was skipped or deserves a look. Labels are optional, and
any receiver may be missing.
"""

import dataclasses
import functools
import tempfile
from pathlib import Path

import jax
import numpy as np
from absl import flags

from crews_jax.captures.prepare import findings
from crews_jax.captures.prepare.job import make_samples
from crews_jax.captures.prepare.manifest import read_manifest
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.recording import Catalogue, Fault
from crews_jax.commands import one_run
from crews_jax.commands.prepare import print_faults
from crews_jax.inference import predictor
from sweep_jax import InputError
from sweep_jax.commands.program import run_program
from sweep_jax.commands.terminal import progress_bar
from sweep_jax.errors import some_of, warn
from sweep_jax.settings import validated
from sweep_jax.store import files
from sweep_jax.store.folder import environment, new_folder

FLAGS = flags.FLAGS


def define_reading_flags() -> None:
    """The settings of a recipe that may differ from those of training, since they only say how to read a file."""
    flags.DEFINE_string("chip", None, "The chip of Nexmon captures, if another than in training.")
    flags.DEFINE_string("transmitter", None, "The MAC address whose packets are used, if another than in training.")
    flags.DEFINE_bool("allow_cut_off", None, "Use the whole packets of a capture that ends inside one.")


def recipe_of(model: predictor.Predictor) -> Recipe:
    given = {name: getattr(FLAGS, name) for name in ("chip", "transmitter", "allow_cut_off") if FLAGS[name].present}
    return validated(dataclasses.replace(model.recipe(), **given))


def _model() -> predictor.Predictor:
    if not Path(FLAGS.run or "", predictor.CARD).expanduser().is_file():
        return predictor.of_run(one_run.load())
    if idle := [name for name in ("run_id", *one_run.OVERRIDES) if FLAGS[name].present]:
        raise InputError(f"--{idle[0]} has no effect with an exported model.")
    return predictor.of_export(FLAGS.run)


def _matched(catalogue: Catalogue, model: predictor.Predictor) -> Catalogue:
    """The catalogue with the model's receivers, in the model's order."""
    names, places = model.receiver_names, [model.receiver(name) for name in catalogue.receivers]
    strangers = [name for name, place in zip(catalogue.receivers, places, strict=True) if place is None]
    text = f"The model has no receiver {some_of(strangers)}; it has {some_of(names, 16)}."
    if len(strangers) == len(places):
        raise InputError(f"--manifest={FLAGS.manifest}: {text}")
    recordings = [
        dataclasses.replace(each, paths=tuple(map(dict(zip(places, each.paths, strict=True)).get, range(len(names)))))
        for each in catalogue.recordings
    ]
    warnings = [*catalogue.warnings, *[f"{text} Those captures are not used."] * bool(strangers)]
    if unknown := [label for label in catalogue.class_order if model.class_name(label) is None]:
        warnings.append(f"The model has no class {some_of(unknown)}, so those recordings count as wrong.")
    return dataclasses.replace(catalogue, recordings=recordings, receivers=names, warnings=tuple(warnings))


def _predict() -> None:
    import pandas as pd

    jax.config.update("jax_platforms", "cpu")  # as in crews-prepare
    if not FLAGS.manifest:
        raise InputError("--manifest is needed: a CSV file with the columns recording, receiver and path.")
    model = _model()
    recipe, catalogue = recipe_of(model), _matched(read_manifest(FLAGS.manifest, needs_labels=False), model)
    warn(*catalogue.warnings)
    out = new_folder(FLAGS.out, "crews-predict")
    with tempfile.TemporaryDirectory() as parts, progress_bar() as update:
        samples = make_samples(catalogue, recipe, Path(parts), FLAGS.workers, functools.partial(update, "Reading"))
    print_faults([fault for fault in samples.faults if fault.path])
    loss = findings.loss(catalogue, samples, "crews-predict")
    if not samples.present.any():
        raise InputError(f"No recording could be read, so nothing is written: {loss.text}")

    recordings, heard = [catalogue.recordings[at] for at in samples.source], samples.present.sum(axis=1)
    table = model.table(
        [each.name for each in recordings], samples.window, model.logits(samples.x, samples.present), heard
    )
    summary = f"Predicted {np.count_nonzero(heard):,} of {len(table):,} samples."
    if catalogue.class_order:
        table["label"] = [model.class_name(each.label) or each.label for each in recordings]
        if len(scored := table[(table["label"] != "") & (heard > 0)]):
            summary += f" Accuracy: {(scored['label'] == scored['prediction']).mean():.1%} of {len(scored):,} labelled."
    warnings = [*catalogue.warnings, *findings.remarks(samples.faults), *filter(None, [loss.text])]
    files.write_csv(out / "predictions.csv", table)
    files.write_csv(out / "faults.csv", pd.DataFrame(samples.faults, columns=Fault._fields))
    origin = {"command": "crews-predict", "run": FLAGS.run, "run_id": FLAGS.run_id, "model": dict(model.card)}
    files.write_json(out / "manifest.json", origin | {"warnings": warnings} | environment(), indent=1)
    warn(*warnings[len(catalogue.warnings) :])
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
    define_reading_flags()
    run_program(_predict, __doc__)


if __name__ == "__main__":
    main()
