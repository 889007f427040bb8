"""Turn WiFi captures, or a public data set, into a training file for crews-sweep.

  crews-prepare --widar_dir=data/widar3 --gestures=push_pull,sweep,clap --test_users=1,2 --out=widar.npz
  crews-prepare --manifest=captures/manifest.csv --out=lab.npz
  crews-prepare --manifest=long/manifest.csv --labels=long/labels.csv --split_seconds=3 --hop_seconds=1 --out=long.npz

Beside NAME.npz go NAME.spectra.png, a picture to look at before training, and NAME.faults.csv, which lists every
file that was skipped or deserves a look. An interrupted job goes on where it stopped when it is run again.
"""

import contextlib
import functools
import io
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from absl import flags

from crews_jax.captures.prepare import findings
from crews_jax.captures.prepare.copies import skip_copies
from crews_jax.captures.prepare.job import Samples, make_samples, remove_parts
from crews_jax.captures.prepare.manifest import read_manifest
from crews_jax.captures.prepare.selection import matches, select
from crews_jax.captures.prepare.survey import suit_doppler
from crews_jax.captures.prepare.training_file import SHARED_SESSIONS, training_arrays
from crews_jax.captures.public_sets import public_arrays
from crews_jax.captures.recipe import WIDAR_MAX_HZ, Recipe
from crews_jax.captures.recipes import BUILT_IN, completed
from crews_jax.captures.recording import SPLIT_FACTS, Catalogue, Fault
from crews_jax.captures.widar.tree import KINDS, read_widar_tree
from crews_jax.captures.widar_recipe import PACKET_HZ
from crews_jax.commands import recipe_flags
from crews_jax.commands.refusals import refuse_given
from sweep_jax import InputError
from sweep_jax.commands.flags import define_settings
from sweep_jax.commands.program import run_program
from sweep_jax.commands.terminal import progress_bar
from sweep_jax.errors import some_of, warn
from sweep_jax.store import files

FLAGS = flags.FLAGS
MAX_FAULTS_SHOWN = 20


def main() -> None:
    flags.DEFINE_string("widar_dir", None, "A folder of Widar 3.0 files: raw captures, DFS or BVP.")
    flags.DEFINE_string(
        "manifest", None, "A CSV file with the columns recording, receiver, path, label and maybe user or room."
    )
    flags.DEFINE_string(
        "labels", None, "A CSV file with the manifest's labels: recording, label, maybe start_s, end_s."
    )
    flags.DEFINE_string("public_set", None, "The folder of UT-HAR or NTU-Fi, or a .mat file of SignFi.")
    flags.DEFINE_string("out", None, "The .npz file to write. It must not exist.")
    flags.DEFINE_enum(
        "widar_kind", None, KINDS, "raw, dfs or bvp. By default, the first that is there.", case_sensitive=False
    )
    flags.DEFINE_integer("date", None, "The date, such as 20181109, of Widar files whose path holds none.")
    flags.DEFINE_list("gestures", None, "The labels to keep, such as push_pull,sweep. By default, all.")
    flags.DEFINE_list("users", None, "The users to keep, such as 1,2,10..17. By default, all.")
    for fact in SPLIT_FACTS:
        flags.DEFINE_list(f"test_{fact}s", None, f"Hold out the recordings of these {fact}s for testing.")
    flags.DEFINE_integer("workers", None, "Processes. By default, every core that the job can use.", 1, 1024)
    read_settings = define_settings(Recipe)
    run_program(lambda: _prepare(read_settings()), __doc__)


def _prepare(settings: dict[str, list]) -> None:
    jax.config.update("jax_platforms", "cpu")  # reading bounds the speed, and the Widar recipe needs float64
    settings = ({"recipe": ["amplitude"]} if FLAGS.public_set else {}) | settings
    recipe, given = recipe_flags.given_recipe(settings), list(settings)
    if sum(map(bool, (FLAGS.widar_dir, FLAGS.manifest, FLAGS.public_set))) != 1:
        raise InputError(
            "Give either --widar_dir=FOLDER or --manifest=FILE.csv or --public_set=PATH, and --out=FILE.npz."
        )
    out = _new_file()
    if not FLAGS.manifest:
        refuse_given(["labels"], "without --manifest")
    if FLAGS.public_set:
        _prepare_public_set(out, completed(recipe, given, list), given)
        return
    catalogue = _catalogue()
    _check_source(recipe, catalogue, given)
    catalogue = catalogue.by_antenna(recipe.antennas_as_receivers)
    recipe = completed(recipe, given, functools.partial(suit_doppler, catalogue, recipe))
    _check_recipe(recipe, catalogue)
    warn(*catalogue.warnings)
    test = _test_mask(catalogue)

    with _parts_folder(out) as parts:
        with progress_bar() as update:
            samples = make_samples(catalogue, recipe, parts, FLAGS.workers, functools.partial(update, "Preparing"))
        skip_copies(catalogue, samples)
        print_faults(samples.faults)
        remarks, loss = findings.remarks(samples.faults), findings.loss(catalogue, samples)
        warn(*remarks)
        if not samples.present.any():
            remove_parts(parts)
            raise InputError(f"No recording could be read, so nothing is written: {loss.text}")
        arrays = training_arrays(catalogue, samples, recipe, test)
        warn(*(shared := [SHARED_SESSIONS] * ("session" in arrays)))
        said = [f"From crews-prepare: {text}" for text in (*catalogue.warnings, *remarks, *shared)]
        if warnings := [*said, *filter(None, [loss.text])]:
            arrays["warnings"] = np.array(warnings)
        beside = _write(out, arrays, samples.faults, recipe)
        remove_parts(parts)
    if "recipe" not in given and catalogue.kind == "raw":
        print(f"Recipe: {recipe.recipe}." + " Train on it with --preset=motion." * (recipe.recipe == "motion"))
    _print_summary(out, catalogue, samples, arrays)
    print(f"Look at {' and '.join(map(str, beside))} before training.", flush=True)
    if loss.is_most:
        raise InputError(f"{out} holds too little of your data: {loss.text}")
    if lost := sorted({recording.label for recording in catalogue.recordings} - set(arrays["class_names"].tolist())):
        raise InputError(
            f"{out} lacks the class {some_of(lost)}, which makes its task an easier one. Mend those captures, or name "
            f"the other classes with --gestures. {loss.text}"
        )
    warn(*filter(None, [loss.text]))


def _prepare_public_set(out: Path, recipe: Recipe, given: list[str]) -> None:
    choosers = ["widar_kind", "date", "gestures", "users", *(f"test_{fact}s" for fact in SPLIT_FACTS)]
    usable = ["frames", "bins", "relative", *["recipe"] * (recipe.recipe == "amplitude")]
    idle = [name for name in given if name not in usable] + choosers
    refuse_given(idle, "with --public_set, whose samples are amplitudes without a clock")
    with _parts_folder(out):
        arrays = public_arrays(FLAGS.public_set, recipe)
        picture, _ = _write(out, arrays, [], recipe)
    _print_contents(out, arrays)
    print(f"Look at {picture} before training.")


def _new_file() -> Path:
    out = Path(FLAGS.out or "").expanduser()
    if out.suffix != ".npz":
        raise InputError("--out must name a new file that ends in .npz.")
    if out.exists():
        raise InputError(f"--out={out} exists, and will not be overwritten. Name a new file.")
    return out


def _catalogue() -> Catalogue:
    if FLAGS.widar_dir:
        catalogue = read_widar_tree(FLAGS.widar_dir, FLAGS.widar_kind, FLAGS.date)
    elif FLAGS.widar_kind or FLAGS.date:
        raise InputError("--widar_kind and --date go with --widar_dir, not with --manifest.")
    else:
        catalogue = read_manifest(FLAGS.manifest, labels_path=FLAGS.labels)
    if not catalogue.recordings:
        print_faults(list(catalogue.faults))
        raise InputError(f"--widar_dir={FLAGS.widar_dir} holds no recording that Widar 3.0 lists.")
    for flag, fact in (("users", "user"), ("gestures", "label")):
        if FLAGS[flag].value:
            catalogue = select(catalogue, fact, _items(flag), flag)
    return catalogue


def _items(flag: str) -> list[str]:
    """A list flag's values, with each range such as 10..17 written out."""
    items = []
    for item in filter(None, getattr(FLAGS, flag)):
        ends = re.fullmatch(r"(\d{1,4})\.\.(\d{1,4})", item)
        numbers = range(int(ends[1]), int(ends[2]) + 1) if ends else ()
        items += [str(number) for number in numbers] or [item]
    return items


def _check_source(recipe: Recipe, catalogue: Catalogue, given: list[str]) -> None:
    """Refuse a flag that Widar's prepared files would silently ignore."""
    if catalogue.kind != "raw":
        source = f"with Widar's {catalogue.kind.upper()} files"
        warn(*(f"--{name} has no effect {source}." for name in ("chip", "allow_cut_off") if name in given))
        refuse_given(
            [*BUILT_IN["widar"].unused, "reader", "packet_hz", *["recipe"] * (recipe.recipe != "widar")], source
        )


def _check_recipe(recipe: Recipe, catalogue: Catalogue) -> None:
    recipe_flags.refuse_unused(recipe)
    if recipe.recipe == "widar" and recipe.packet_hz != PACKET_HZ:
        refuse_given(["packet_hz"], "with --recipe=widar")
    if (recipe.recipe == "widar" or catalogue.kind != "raw") and recipe.max_doppler_hz > WIDAR_MAX_HZ:
        raise InputError(f"--max_doppler_hz={recipe.max_doppler_hz:g}: the limit is {WIDAR_MAX_HZ} in Widar's spectra.")


def _test_mask(catalogue: Catalogue) -> np.ndarray | None:
    splits = {f"test_{fact}s": fact for fact in SPLIT_FACTS if FLAGS[f"test_{fact}s"].value}
    if not splits:
        return None
    (flag, fact), *others = splits.items()
    if others:
        raise InputError(f"--{flag} and --{others[0][0]} are two splits; give one.")
    test = matches(catalogue.recordings, fact, _items(flag), flag)
    if test.all():
        raise InputError(f"--{flag} holds out every recording, and leaves none to train on.")
    return test


@contextlib.contextmanager
def _parts_folder(out: Path) -> Iterator[Path]:
    """The folder of finished parts, held by one job at a time, and removed once it is empty."""
    folder = out.with_suffix(".parts")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = files.locked(folder, f"--out={out} is being written by another crews-prepare.")
    except OSError as error:
        raise InputError(f"--out={out}: cannot make the folder {folder} ({error.strerror}).") from None
    try:
        with lock:
            yield folder
    finally:
        if not any(path.name != files.LOCK for path in folder.iterdir()):
            (folder / files.LOCK).unlink(missing_ok=True)
            folder.rmdir()


def _write(out: Path, arrays: dict[str, np.ndarray], faults: list[Fault], recipe: Recipe) -> list[Path]:
    """Returns the picture and the list of faults. The training file comes last, so it exists only once all do."""
    import pandas as pd

    from crews_jax.captures.prepare.preview import preview
    from sweep_jax.reports.fonts import add_fallbacks

    tags = files.numbered("")  # an earlier job's files stay
    pairs = ((out.with_suffix(f".spectra{tag}.png"), out.with_suffix(f".faults{tag}.csv")) for tag in tags)
    picture, table = next(pair for pair in pairs if not any(path.exists() for path in pair))
    files.write_csv(table, pd.DataFrame(faults, columns=Fault._fields))
    add_fallbacks(figure := preview(arrays, recipe))
    figure.savefig(png := io.BytesIO(), format="png")
    files.write_bytes(picture, png.getvalue())
    files.write_arrays(out, arrays)
    return [picture, table]


def print_faults(faults: list[Fault]) -> None:
    skipped = [fault for fault in faults if fault.skipped]
    for fault in skipped[:MAX_FAULTS_SHOWN]:
        receiver = f", receiver {fault.receiver}" if fault.receiver else ""
        print(f"skipped {fault.path or fault.recording}{receiver}: {fault.cause}", file=sys.stderr)
    if len(skipped) > MAX_FAULTS_SHOWN:
        print(f"... and {len(skipped) - MAX_FAULTS_SHOWN:,} more were skipped.", file=sys.stderr)


def _print_summary(out: Path, catalogue: Catalogue, samples: Samples, arrays: dict[str, np.ndarray]) -> None:
    heard = samples.heard[samples.heard.any(axis=1)]
    if samples.resumed:
        print(f"Went on from {samples.resumed:,} recordings that were already prepared.")
    formats = "; ".join(f"{count:,} {name}" for name, count in samples.formats.most_common())
    skipped = sum(fault.skipped for fault in samples.faults)
    print(f"Files: {samples.formats.total():,} read ({formats}), {skipped:,} skipped.")
    kept, partial = len(heard), np.count_nonzero(~heard.all(axis=1))
    dropped = len(catalogue.recordings) - kept
    print(f"Recordings: {kept:,} kept, {partial:,} of them with a receiver absent; {dropped:,} dropped.")
    if "start_s" in arrays:
        print(f"Cut into {len(arrays['x']):,} samples. An end that is shorter than a sample is left out.")
        labels = np.array([label for label, _ in set(zip(arrays["label"], arrays["recording"], strict=True))])
        if lone := arrays["class_names"][np.bincount(labels) == 1].tolist():
            warn(
                f"One recording holds all of {some_of(lone)}. A split never divides a recording, so testing needs two."
            )
    _print_contents(out, arrays)


def _print_contents(out: Path, arrays: dict[str, np.ndarray]) -> None:
    label, names = arrays["label"], arrays["class_names"]
    counts = Counter(label.tolist())
    print("Classes: " + ", ".join(f"{name} {counts[code]:,}" for code, name in enumerate(names))[:2000] + ".")
    if len(names) < 2:
        warn("There is one class, and training needs at least two.")
    if "test" in arrays:
        print(
            f"Split: {np.count_nonzero(~arrays['test']):,} to train on, {np.count_nonzero(arrays['test']):,} to test."
        )
        if unseen := names[np.setdiff1d(label, label[~arrays["test"]])].tolist():
            warn(f"No recording to train on has the class {', '.join(unseen)}.")
        if untested := names[np.setdiff1d(label, label[arrays["test"]])].tolist():
            warn(f"No recording to test on has the class {', '.join(untested)}.")
    if "note" in arrays:
        print(f"Note: {arrays['note']}")
    print(f"Wrote {out}, with x of shape {arrays['x'].shape} (sample, receiver, frame, bin).")


if __name__ == "__main__":
    main()
