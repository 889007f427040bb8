"""The server of a CREWS system on real machines. Each receiver runs crews-edge.

  crews-server --labels=labels.csv --receivers=2 --split_seconds=3 --host=0.0.0.0 --key_file=lab.key --out=results/live
  crews-server --dataset=lab.npz --write_edges=edges
  crews-server --dataset=lab.npz --window=0.2 --out=results/live
  crews-server --model=model --window=0.5 --out=predictions < recordings.txt
  crews-server --model=model --follow

The first trains with edges that keep their own captures. It takes the settings of crews-sweep, one value each, and
those of crews-prepare, and goes on from its checkpoint when it is run again. The next two deal a training file out to
the edges, and train on it. The last two serve a model of crews-export: by recording, or without a break.
"""

import dataclasses
import functools
import queue
import sys
import threading
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from absl import flags

from crews_jax.captures.following.follower import require_windows
from crews_jax.captures.prepare.labels import read_labels
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.recipes import completed
from crews_jax.commands import links, recipe_flags
from crews_jax.commands.refusals import refuse_given, require_one_value
from crews_jax.config import CrewsConfig
from crews_jax.data.loading import load
from crews_jax.inference import predictor
from crews_jax.inference.trained import SAMPLES
from crews_jax.live import edge_files, following, keys, programs, serving, wire
from crews_jax.live.agreeing import Agreement, agree
from crews_jax.live.collator import Answers, Collator
from crews_jax.live.folder import LiveFolder, require_free
from crews_jax.live.gathering import trace_table
from crews_jax.live.held_out import HeldOut
from crews_jax.live.server import Pace, TrainingServer
from crews_jax.live.steps import MAX_DOCUMENT_BYTES, Steps
from crews_jax.live.transport import DEFAULT_PORT, Hub, listening_address
from sweep_jax import InputError, grid, load_results
from sweep_jax.commands import flagfile, terminal
from sweep_jax.commands.flags import define_settings
from sweep_jax.commands.program import run_program
from sweep_jax.errors import warn
from sweep_jax.settings import settings_of, validated
from sweep_jax.store import files
from sweep_jax.store.folder import default_path, new_folder

FLAGS = flags.FLAGS
LOG = "server.log"
_LEAST_TO_ENCODE = 20.0  # seconds, in which an edge compiles its encoder


def _one_config(axes: Mapping[str, list]) -> CrewsConfig:
    require_one_value(axes)
    refuse_given(("condition", "trace"), "here, where the links are real")
    refuse_given(["target_accuracy"], "here, where the test data is scored after the training")
    refuse_given(["metrics"], "here; replay the run's trace with crews-sweep to get extra metrics")
    return validated(grid(CrewsConfig(), **axes)[0])


def _address_and_key() -> tuple[str, bytes | None]:
    address = listening_address(FLAGS.host, FLAGS.port, bool(FLAGS.key_file))
    if FLAGS.key_file and keys.make_key(FLAGS.key_file):
        links.log(f"Wrote a new key to {FLAGS.key_file}. Copy it to each edge, and give it there as --key_file.")
    return address, links.named_key()


def _out() -> Path:
    return Path(FLAGS.out).expanduser() if FLAGS.out else default_path("crews-server")


def _largest_message(folder: LiveFolder) -> int:
    return max(map(wire.size_of, programs.shapes(folder.config, folder.run.source.data)))


def _train_on_file(config: CrewsConfig) -> None:
    address, key = _address_and_key()
    folder = LiveFolder(_out(), config, load(config), flagfile.expand(sys.argv[1:]))
    with Hub(address, key, _largest_message(folder), functools.partial(links.log, copy=folder.path / LOG)) as hub:
        hub.log(f"Listening on {hub.address}.")
        _train(folder, hub)


def _train_on_labels(config: CrewsConfig, settings: Mapping[str, list]) -> None:
    refuse_given(("dataset", "write_edges", "shots"), "with --labels, where the views stay at the edges")
    if not config.receivers:
        raise InputError("--labels needs --receivers, the number of edges to wait for.")
    labels, recipe, out = read_labels(FLAGS.labels), recipe_flags.given_recipe(settings), _out()
    config = dataclasses.replace(config, dataset=str(out / SAMPLES))

    def complete(suit_doppler: list[bool]) -> Recipe:
        recipe_flags.refuse_unused(found := completed(recipe, settings, lambda: suit_doppler))
        return found

    complete([])
    require_free(out)
    with Hub(*_address_and_key(), MAX_DOCUMENT_BYTES, functools.partial(links.log, copy=out / LOG)) as hub:
        hub.log(f"Listening on {hub.address}.")
        steps = Steps(hub, config.receivers or 0)
        try:
            agreed = agree(steps, labels, recipe, complete, config)
            folder = LiveFolder(out, config, agreed.data, flagfile.expand(sys.argv[1:]))
            if _largest_message(folder) > MAX_DOCUMENT_BYTES:
                raise InputError(f"--labels takes encoders and batches of up to {MAX_DOCUMENT_BYTES // 2**20} MiB.")
        except InputError as error:
            steps.dismiss(str(error))
            raise
        hub.log(f"The edges have {len(agreed.arrays['label']):,} samples. Their order is {', '.join(steps.names)}.")
        _train(folder, hub, agreed)


def _train(folder: LiveFolder, hub: Hub, agreed: Agreement | None = None) -> None:
    config, out = folder.config, folder.path
    warn(*folder.run.warnings)
    with folder.opened() as progress:
        if progress.rounds:
            hub.log(f"Going on after round {progress.rounds:,}.")
        if agreed:
            files.write_arrays(out / SAMPLES, agreed.arrays)
        server = TrainingServer(folder, progress, hub, Pace(*(getattr(FLAGS, name) for name in Pace._fields)), agreed)
        with terminal.progress_bar() as update:
            progress = server.train(lambda done: update("training", done, config.rounds))
        in_time = (progress.trace.arrival <= np.float32(config.window)).mean(axis=0)
        warnings = [f"The server refused {what} ({count:,} times)." for what, count in hub.refusals.items()]
        warnings += [f"Receiver {k + 1} never arrived within the window." for k in np.flatnonzero(in_time == 0)]
        if not in_time.any():
            raise InputError(f"--window={config.window}: no features came in time. Raise it, with a new --out.")
        held_out = agreed and HeldOut(server.fleet, config, agreed.data, max(FLAGS.start_seconds, _LEAST_TO_ENCODE))
        folder.finish(progress, warnings, held_out)
        if held_out:
            server.fleet.roster.finish()
            warn(*held_out.warnings)
    warn(*warnings)
    print(f"Rounds in which each receiver was in time: {', '.join(f'{share:.0%}' for share in in_time)}.")
    terminal.print_summary(load_results(out))
    print(f"Report: {out / 'report.html'}")


def _serve(window: float) -> None:
    model, (address, key) = predictor.of_export(FLAGS.model), _address_and_key()
    out = new_folder(FLAGS.out, "crews-server")
    largest = wire.size_of(serving.features_like(model, serving.MAX_WINDOWS))
    with Hub(address, key, largest, functools.partial(links.log, copy=out / LOG)) as hub:
        server = serving.ServingServer(model, hub, window)
        hub.log(f"Listening on {hub.address}.")
        server.listen(np.inf, lambda: bool(server.roster.peers))
        server.listen(FLAGS.start_seconds, lambda: len(server.roster.peers) == model.card["receivers"])
        names, count = _lines_of_input(), 0
        while True:
            server.listen(0.002, lambda: False)  # an edge may be joining
            if names.empty():
                continue
            if (name := names.get()) is None:
                break
            table, trace = server.classify(name)
            tables = {"predictions.csv": table, "trace.csv": trace_table(trace, count).drop(columns="encoder_state")}
            for file_name, rows in tables.items():
                with (out / file_name).open("a", encoding="utf-8") as file:
                    file.write(files.csv_text(rows, header=not count))
            print(f"{name}: {' '.join(answer or '?' for answer in table['prediction'])}", flush=True)
            count += 1
        server.roster.finish()
        hub.log(f"Classified {count:,} recordings into {out}.")


def _follow(window: float, settings: Mapping[str, list]) -> None:
    require_one_value(settings)
    model, (address, key) = predictor.of_export(FLAGS.model), _address_and_key()
    recipe = recipe_flags.with_windows(model.recipe(), model, {name: each[0] for name, each in settings.items()})
    cut, out = (
        {"split_seconds": require_windows(recipe), "hop_seconds": recipe.hop},
        new_folder(FLAGS.out, "crews-server"),
    )
    largest = wire.size_of(following.features_like(model, following.WINDOWS_AT_ONCE))
    with (
        Hub(address, key, largest, functools.partial(links.log, copy=out / LOG)) as hub,
        Answers(model, recipe.hop, "live", out) as answers,
    ):
        collator = Collator(dict(enumerate(model.receiver_names)), window, hub.log)
        server = following.FollowingServer(model, hub, cut, collator)
        hub.log(f"Listening on {hub.address}.")
        server.run(answers, FLAGS.start_seconds, FLAGS.idle_seconds or np.inf)
        hub.log(f"Classified {answers.count:,} windows into {out}.")


def _lines_of_input() -> "queue.Queue[str | None]":
    """The lines of standard input that are not blank, and then None. The edges are heard while none comes."""
    lines: queue.Queue[str | None] = queue.Queue(1024)

    def read() -> None:
        with open(0, encoding="utf-8-sig", errors="replace", closefd=False) as stream:
            for line in filter(None, map(str.strip, stream)):
                lines.put(line[:1000])
        lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    return lines


def _run(axes: Mapping[str, list], recipe: Mapping[str, list]) -> None:
    config = _one_config(axes)
    if not FLAGS.follow:
        refuse_given(["idle_seconds"], "without --follow")
    if FLAGS.model:
        idle = [*settings_of(CrewsConfig), *settings_of(Recipe), *Pace._fields, "write_edges", "labels"]
        used = ("window", "start_seconds", *recipe_flags.OF_WINDOWS * FLAGS.follow)
        refuse_given([name for name in idle if name not in used], "with --model")
        _follow(config.window, recipe) if FLAGS.follow else _serve(config.window)
        return
    refuse_given(["follow"], "without --model")
    if FLAGS.labels:
        _train_on_labels(config, recipe)
        return
    refuse_given(settings_of(Recipe), "without --labels")
    if FLAGS.write_edges:
        data = load(config)
        warn(*data.warnings)
        for k, path in enumerate(edge_files.write(data, FLAGS.write_edges)):
            print(f"Wrote {path}{f', for receiver {data.receiver_names[k]}' if data.receiver_names else ''}.")
    else:
        _train_on_file(config)


def main() -> None:
    pace = Pace()
    flags.DEFINE_string("out", None, "The result folder; by default a new one under results/. Training there goes on.")
    flags.DEFINE_string("write_edges", None, "Write each receiver's training views into this new folder, and end.")
    flags.DEFINE_string("model", None, "Serve this folder of crews-export. Standard input names the recordings.")
    flags.DEFINE_string("host", "127.0.0.1", "The address to listen on. Any but loopback needs --key_file.")
    flags.DEFINE_integer("port", DEFAULT_PORT, "The TCP port; 0 takes a free one.", 0, 65_535)
    links.define_key_flag("The server writes one if the file does not exist.")
    links.define_seconds("start_seconds", pace.start_seconds, "After the first edge, wait this long for the others.")
    flags.DEFINE_integer("save_every", pace.save_every, "The most rounds between two copies of the encoders.", 1)
    links.define_seconds("save_seconds", pace.save_seconds, "How long an edge may take to hand in that copy.")
    links.define_seconds("checkpoint_seconds", pace.checkpoint_seconds, "The least time between checkpoints.")
    flags.DEFINE_string("labels", None, "Train on the edges' own captures, by this CSV file of recording and label.")
    links.define_follow_flags("With --model: answer each new window of the captures that the edges follow.")
    read_axes, read_recipe = define_settings(CrewsConfig), define_settings(Recipe)
    run_program(lambda: _run(read_axes(), read_recipe()), __doc__)


if __name__ == "__main__":
    main()
