"""The server of a CREWS system on real machines. Each receiver runs crews-edge.

  crews-server --dataset=lab.npz --write_edges=edges
  crews-server --dataset=lab.npz --window=0.2 --host=0.0.0.0 --key_file=lab.key --out=results/live
  crews-server --model=model --window=0.5 --out=predictions < recordings.txt

The first writes a file for each edge. The second trains with the settings of crews-sweep, one value each, and goes on
from its checkpoint when it is run again. The third serves a model of crews-export.
"""

import functools
import queue
import sys
import threading
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from absl import flags

from crews_jax.commands import links
from crews_jax.commands.refusals import refuse_given, require_one_value
from crews_jax.config import CrewsConfig
from crews_jax.data.loading import load
from crews_jax.inference import predictor
from crews_jax.live import edge_files, keys, programs, serving, wire
from crews_jax.live.folder import LiveFolder
from crews_jax.live.gathering import trace_table
from crews_jax.live.server import Pace, TrainingServer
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


def _train(config: CrewsConfig) -> None:
    address, key = _address_and_key()
    out = Path(FLAGS.out).expanduser() if FLAGS.out else default_path("crews-server")
    folder = LiveFolder(out, config, load(config), flagfile.expand(sys.argv[1:]))
    run, config, log = folder.run, folder.config, functools.partial(links.log, copy=out / LOG)
    warn(*run.warnings)
    largest = max(map(wire.size_of, programs.shapes(config, run.source.data)))
    with Hub(address, key, largest, log) as hub, folder.opened() as progress:
        log(f"Listening on {hub.address}." + f" Going on after round {progress.rounds:,}." * (progress.rounds > 0))
        server = TrainingServer(folder, progress, hub, Pace(*(getattr(FLAGS, name) for name in Pace._fields)))
        with terminal.progress_bar() as update:
            progress = server.train(lambda done: update("training", done, config.rounds))
        in_time = (progress.trace.arrival <= np.float32(config.window)).mean(axis=0)
        warnings = [f"The server refused {what} ({count:,} times)." for what, count in hub.refusals.items()]
        warnings += [f"Receiver {k + 1} never arrived within the window." for k in np.flatnonzero(in_time == 0)]
        if not in_time.any():
            raise InputError(f"--window={config.window}: no features came in time. Raise it, with a new --out.")
        folder.finish(progress, warnings)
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


def _run(axes: Mapping[str, list]) -> None:
    config = _one_config(axes)
    if FLAGS.model:
        idle = [*settings_of(CrewsConfig), *Pace._fields, "write_edges"]
        refuse_given([name for name in idle if name not in ("window", "start_seconds")], "with --model")
        _serve(config.window)
    elif FLAGS.write_edges:
        data = load(config)
        warn(*data.warnings)
        for k, path in enumerate(edge_files.write(data, FLAGS.write_edges)):
            print(f"Wrote {path}{f', for receiver {data.receiver_names[k]}' if data.receiver_names else ''}.")
    else:
        _train(config)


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
    read_axes = define_settings(CrewsConfig)
    run_program(lambda: _run(read_axes()), __doc__)


if __name__ == "__main__":
    main()
