"""A server and its edges over loopback, against the simulator. The edges are threads, so that faults can be placed."""

import contextlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pandas as pd
import pytest
import zmq

from crews_jax import CREWS, CrewsConfig, load_run
from crews_jax.commands import edge as edge_command
from crews_jax.commands import server as server_command
from crews_jax.data.loading import load
from crews_jax.live import edge_files, wire
from crews_jax.live.edge import TrainingEdge
from crews_jax.live.folder import LiveFolder
from crews_jax.live.server import Pace, TrainingServer
from crews_jax.live.transport import Hub, Line
from sweep_jax import InputError, load_model, load_results, sweep
from tests.crews_jax import tiny

pytestmark = pytest.mark.usefixtures("quick_compiles")
KEY, ANY_PORT = b"k" * 32, "tcp://127.0.0.1:0"
Z = jax.ShapeDtypeStruct((2, 3), np.float32)


@pytest.fixture
def dataset(tmp_path):
    np.savez(tmp_path / "views.npz", **tiny.arrays(missing=0.1))
    return str(tmp_path / "views.npz")


class Faulty(TrainingEdge):
    """`faults` maps a message's kind and round to what happens in its place, once."""

    def _handle(self, message):
        fault = self.faults.pop((message.kind, message.fields.get("round")), None)
        if fault == "dies":
            self._forget()
        elif fault == "nan":
            z = np.full(self._programs.gradient[0][0].shape, np.nan, np.float32)
            self._line.send("features", z, ticket=self._ticket, round=message.fields["round"], compute_s=0.0)
            self._serial += 1
        elif fault != "lost":
            self._late = fault == "late"
            super()._handle(message)


@contextlib.contextmanager
def edges(address, data, faults, parts=None):
    def run(k):
        with Line(address, KEY, 60, print) as line:
            edge = Faulty(line, k, data.train.x[k], parts or {}, lambda: 1.1 * edge._late)
            edge.faults = faults.get(k, {})
            edge.run()

    with ThreadPoolExecutor(data.receivers) as pool:
        running = [pool.submit(run, k) for k in range(data.receivers)]
        yield
        for each in running:
            each.result()


def train(config, out, address=ANY_PORT, on_round=lambda done: None, beside=lambda address: contextlib.nullcontext()):
    folder = LiveFolder(out, config, load(config), ())
    with Hub(address, KEY, 2**20, print) as hub, folder.opened() as progress, beside(hub.address):
        progress = TrainingServer(folder, progress, hub, Pace(save_every=5, save_seconds=1.0)).train(on_round)
        return folder.finish(progress, []), hub.refusals


def assert_the_simulator_agrees(run, out):
    results = sweep(CREWS, [run.typed], out=out.with_name("replayed"))
    live = load_results(out)
    assert results["run_id"].item() == run.id and set(results.data_vars) == set(live.data_vars)
    for name in results.data_vars:
        np.testing.assert_allclose(live[name], results[name], atol=1e-5, rtol=1e-4, err_msg=name)
    models = load_model(out, run.id), load_model(out.with_name("replayed"), run.id)
    # Adam divides by the gradient's size, which magnifies the rounding of the few that are nearly 0.
    for apart in jax.tree.leaves(jax.tree.map(lambda a, b: abs(a - b), *models)):
        assert np.quantile(apart, 0.999) < 1e-5 and apart.max() < 2e-4


def test_the_simulator_repeats_a_run_with_every_fault_and_a_restarted_server(dataset, tmp_path):
    config = CrewsConfig(
        dataset=dataset, rounds=24, eval_every=8, batch_size=8, align_every=7, window=1.0, time_warp=0.1
    )
    faults = {
        0: {("call", 1): "late", ("call", 18): "nan"},
        1: {("gradient", 2): "lost", ("save", None): "lost"},
        2: {("call", 17): "dies"},
    }
    out = tmp_path / "live"

    def interrupt(done):
        if done == 12:
            raise KeyboardInterrupt

    with Hub(ANY_PORT, None, 0, print) as free:
        address = f"tcp://{free.address}"
    with edges(free.address, load(config), faults):
        with pytest.raises(KeyboardInterrupt):
            train(config, out, address, interrupt)
        with pytest.raises(InputError, match="other settings"):
            train(CrewsConfig(dataset=dataset), out)
        rounds = []
        run, refusals = train(config, out, address, rounds.append)
    assert 11 <= rounds[0] <= 13 and list(refusals) == ["a message, as it holds NaN or infinity"]
    trace = pd.read_csv(out / "trace.csv", na_values="lost").set_index(["receiver", "round"])
    assert trace["arrival_s"][1, 2] > 1 and np.isnan(trace["arrival_s"][1, 19])
    assert {k for k, _ in trace.index[trace["encoder_state"] == "restored"]} >= {2, 3}
    assert_the_simulator_agrees(run, out)

    trace.drop(columns="encoder_state").to_csv(plain := tmp_path / "plain.csv")
    without = sweep(CREWS, [CrewsConfig(**vars(run.typed) | {"trace": str(plain)})])
    assert not np.allclose(without["train_loss"], load_results(out)["train_loss"], rtol=1e-3)
    with pytest.raises(InputError, match="finished runs"):
        train(config, out)
    assert load_run(out.rename(tmp_path / "moved")).config.rounds == 24


@pytest.mark.filterwarnings("error::sweep_jax.errors.ResultWarning")
def test_a_baseline_with_losses_of_its_own_and_a_users_optimiser(dataset, tmp_path):
    (tmp_path / "mine.py").write_text("import optax\n\ndef heavy(rate):\n    return optax.sgd(rate, momentum=0.5)\n")
    part = {"optimizer": f"{tmp_path}/mine.py:heavy"}
    config = CrewsConfig(dataset=dataset, method="efficientfi", rounds=6, batch_size=8, window=30.0, **part)
    run, _ = train(config, tmp_path / "live", beside=lambda address: edges(address, load(config), {}, part))
    assert_the_simulator_agrees(run, tmp_path / "live")


@pytest.mark.parametrize("named", ["{folder}/mine.py:heavy", "heavy#1234"])
def test_an_edge_never_runs_a_file_that_the_server_names(tmp_path, named):
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    setup = wire.frames(
        "setup", settings={"optimizer": named.format(folder=tmp_path)}, codes={}, classes=2, receivers=2, setup="s"
    )
    with pytest.raises(InputError, match="optimizer"):
        TrainingEdge(None, 0, np.zeros((4, 5, 4), np.float32), {}, float)._handle(wire.Message.read(setup))
    assert not (tmp_path / "ran").exists()


def test_bad_messages_are_refused_and_logged_and_the_round_goes_on():
    good, lines, taken = wire.frames("features", np.ones((2, 3), np.float32)), [], []
    bad = {
        "NaN": wire.frames("features", np.full((2, 3), np.nan, np.float32)),
        "wrong shapes": wire.frames("features", np.ones((3, 2), np.float32)),
        "cut short": [good[0], good[1][:-1]],
        "is oversized": [good[0], good[1] * 2],
        "not JSON": [good[0][:-1], good[1]],
        "short header": good[:1],
        "protocol": [json.dumps({"protocol": 2}).encode(), b""],
    }
    with (
        Hub(ANY_PORT, None, 24, lines.append) as hub,
        zmq.Context() as context,
        context.socket(zmq.DEALER) as huge,
        context.socket(zmq.DEALER) as peer,
    ):
        for socket, messages in ((huge, [[good[0], bytes(2**21)]]), (peer, [*bad.values(), good])):
            socket.linger = 0
            socket.connect(f"tcp://{hub.address}")
            for message in messages:
                socket.send_multipart(message)
        hub.listen(lambda _, m: taken.append(m.arrays(Z)), time.perf_counter() + 60, lambda: taken and len(lines) > 7)
    assert len(taken) == 1 and all(cause in " ".join(lines) for cause in [*bad, "far oversized"])


@pytest.mark.parametrize("key", [b"w" * 32, None])
def test_a_wrong_key_is_refused_on_both_sides(key):
    lines, heard, failed = [], [], threading.Event()
    with Hub(ANY_PORT, KEY, 0, lines.append) as hub, ThreadPoolExecutor(1) as pool:
        listening = pool.submit(hub.listen, heard.append, time.perf_counter() + 60, lambda: failed.is_set() and lines)
        with pytest.raises(InputError, match="same --key_file"), Line(hub.address, key, 30, print) as line:
            line.run(dict, print)
        failed.set()
        listening.result()
    assert "wrong key" in lines[0] and not heard


def test_a_call_is_overtaken_by_a_later_one_but_not_by_a_reply_to_a_greeting():
    seen = []

    def greet(peer, hello):
        for kind in ("call", "wait", "call", "wait"):
            hub.send(peer, kind)
        seen.append(peer)

    def handle(message):
        time.sleep(0.3)  # all four have come by now
        seen.append(line.has_more())
        if len(seen) == 3:
            hub.send(seen[0], "finished")

    with (
        Hub(ANY_PORT, None, 0, print) as hub,
        Line(hub.address, None, 60, print) as line,
        ThreadPoolExecutor(1) as pool,
    ):
        pool.submit(hub.listen, greet, time.perf_counter() + 60, lambda: bool(seen))
        line.run(dict, handle)
    assert seen[1:] == [True, False]


def test_an_edge_with_other_views_is_told_so(dataset, tmp_path):
    config = CrewsConfig(dataset=dataset, batch_size=8)
    folder = LiveFolder(tmp_path / "live", config, load(config), ())
    with Hub(ANY_PORT, None, 0, print) as hub, folder.opened() as progress, ThreadPoolExecutor(1) as pool:
        fleet = TrainingServer(folder, progress, hub, Pace()).fleet
        listening = pool.submit(fleet.listen, 60, lambda: bool(hub.refusals))
        with pytest.raises(InputError, match="not of this --dataset"), Line(hub.address, None, 60, print) as line:
            TrainingEdge(line, 0, load(config).train.x[1], {}, float).run()
        listening.result()


def test_the_commands_refuse_before_they_listen(command, dataset, tmp_path):
    (tmp_path / "short.key").write_text("secret")
    for flag, cause in {
        "--host=0.0.0.0": "needs --key_file",
        "--key_file=short.key": "at least 32",
        "--seed=0,1": "one value",
        "--condition=loss": "links are real",
        "--save_seconds=nan": "save_seconds",
        f"--out={tmp_path}": "no sweep wrote",
        f"--model={tmp_path}": "no effect with --model",
    }.items():
        status, text = command(server_command, f"--dataset={dataset}", flag)
        assert status == 2 and cause in text
    assert "not an edge's file" in command(edge_command, f"--views={dataset}")[1]
    assert command(server_command, f"--dataset={dataset}", "--write_edges=edges")[0] == 0
    k, x = edge_files.read("edges/edge_2.npz")
    assert k == 1 and np.array_equal(x, load(CrewsConfig(dataset=dataset)).train.x[1])
    assert not (tmp_path / "results").exists()
