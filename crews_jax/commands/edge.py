"""One receiver of a CREWS system. It may start before or after crews-server, and may be restarted at any time.

  crews-edge --server=10.0.0.1:5577 --key_file=lab.key --receiver=door --captures=captures/
  crews-edge --server=10.0.0.1:5577 --key_file=lab.key --views=edges/edge_1.npz
  crews-edge --server=10.0.0.1:5577 --key_file=lab.key --model=model --receiver=door --captures=captures/
  crews-edge --server=10.0.0.1:5577 --key_file=lab.key --model=model --receiver=door --follow --captures=today.csv

The first trains on its own captures, which never leave it. The second trains on a file of crews-server --write_edges.
The others serve a model of crews-export: by recording, or from a growing capture or standard input.
"""

import dataclasses
import functools
import random
from pathlib import Path

from absl import flags

from crews_jax.captures.following.follower import Follower
from crews_jax.captures.following.sources import GrowingFile, pipes
from crews_jax.captures.prepare.findings import for_flags
from crews_jax.commands import links, recipe_flags
from crews_jax.commands.refusals import refuse_given
from crews_jax.inference import predictor
from crews_jax.live import edge_files
from crews_jax.live.edge import OWN_PARTS, TrainingEdge
from crews_jax.live.following import FollowingEdge
from crews_jax.live.own_captures import CapturingEdge, OwnCaptures
from crews_jax.live.serving import ServingEdge
from crews_jax.live.transport import DEFAULT_PORT, Line
from sweep_jax import InputError
from sweep_jax.commands.program import run_program
from sweep_jax.errors import some_of
from sweep_jax.store.names import plain_name

FLAGS = flags.FLAGS


def _delay() -> float:
    return FLAGS.link_delay * random.lognormvariate(0, FLAGS.link_spread)


def _line() -> Line:
    server = FLAGS.server.removeprefix("tcp://")
    server = server if ":" in server else f"{server}:{DEFAULT_PORT}"
    return Line(server, links.named_key(), FLAGS.patience_seconds, lambda text: links.log(for_flags(text, set(FLAGS))))


def _parts() -> dict[str, str]:
    return {name: getattr(FLAGS, name) for name in OWN_PARTS if FLAGS[name].value}


def _folder() -> Path:
    if not FLAGS.captures or not (captures := Path(FLAGS.captures).expanduser()).is_dir():
        raise InputError("--captures must name the folder of this receiver's recordings.")
    return captures


def _train_on_views() -> None:
    refuse_given(("receiver", "captures", *recipe_flags.AT_USE), "in training, with --views")
    k, x = edge_files.read(FLAGS.views)
    with _line() as line:
        TrainingEdge(line, k, x, _parts(), _delay).run()


def _train_on_captures() -> None:
    folder = _folder()
    with _line() as line:
        captures = OwnCaptures(plain_name(FLAGS.receiver), folder, recipe_flags.with_reading_flags, line.log)
        CapturingEdge(line, captures, lambda k, x: TrainingEdge(line, k, x, _parts(), _delay)).run()


def _serve() -> None:
    refuse_given(OWN_PARTS, "on an exported model")
    model = predictor.of_export(FLAGS.model)
    if (k := model.receiver(FLAGS.receiver or "")) is None:
        raise InputError(f"--receiver must name one of the model's receivers: {some_of(model.receiver_names, 16)}.")
    if FLAGS.follow:
        _follow(model, k)
        return
    folder, recipe = _folder(), functools.cache(lambda: recipe_flags.with_reading_flags(model.recipe()))
    with _line() as line:
        ServingEdge(line, model, k, folder, recipe).run(_delay)


def _follow(model: predictor.Predictor, k: int) -> None:
    recipe, name = recipe_flags.with_reading_flags(model.recipe()), model.receiver_names[k]
    if (path := Path(FLAGS.captures).expanduser() if FLAGS.captures else None) and path.exists() and not path.is_file():
        raise InputError("With --follow, --captures names one growing file. Without it, standard input is read.")
    if path and not path.exists():
        links.log(f"Waiting for {path} to appear.")
    source = GrowingFile(path) if path else pipes(1)[0]

    def follower(split_seconds: float, hop_seconds: float) -> Follower:
        cut = dataclasses.replace(recipe, split_seconds=split_seconds, hop_seconds=hop_seconds)
        return Follower(source, name, cut, model.norms()[name], line.log)

    with _line() as line:
        FollowingEdge(line, model, k, follower).run(_delay)


def _run() -> None:
    if (FLAGS.views and FLAGS.model) or not (FLAGS.views or FLAGS.model or FLAGS.receiver):
        raise InputError("To train, give either --receiver and --captures, or --views. To serve, give --model.")
    if not FLAGS.model:
        refuse_given(["follow"], "without --model")
    if not FLAGS.link_delay:
        refuse_given(["link_spread"], "without --link_delay")
    (_serve if FLAGS.model else _train_on_views if FLAGS.views else _train_on_captures)()
    links.log("The server has finished.")


def main() -> None:
    flags.DEFINE_string("server", f"127.0.0.1:{DEFAULT_PORT}", "HOST:PORT of crews-server.")
    links.define_key_flag("A server on another machine needs it.")
    links.define_seconds("patience_seconds", 600, "Give up when the server has been silent for this long.")
    links.define_seconds("link_delay", 0, "For experiments: hold features back by a random time with this median.")
    flags.DEFINE_float("link_spread", 1.0, "Deviation of that time's logarithm.", 0, 5)
    flags.DEFINE_string("views", None, "To train: this receiver's file from crews-server --write_edges.")
    for name in OWN_PARTS:
        flags.DEFINE_string(name, None, f"To train: FILE.py:NAME of the run's own {name}, if it has one.")
    flags.DEFINE_string("model", None, "To serve: a folder of crews-export.")
    flags.DEFINE_string("receiver", None, "This receiver's name.")
    flags.DEFINE_string(
        "captures", None, "A folder with a capture that is named for each recording. To serve, a .npy view does too."
    )
    flags.DEFINE_bool("follow", False, "To serve: send each new window of the file --captures, or of standard input.")
    recipe_flags.define_reading_flags()
    run_program(_run, __doc__)


if __name__ == "__main__":
    main()
