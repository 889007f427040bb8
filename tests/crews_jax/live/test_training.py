"""A server and its edges over loopback, against the simulator. The edges are threads, so that faults can be placed."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import jax
import numpy as np
import pandas as pd
import pytest

from crews_jax import CREWS, CrewsConfig, load_run, make_views
from crews_jax.commands import edge as edge_command
from crews_jax.commands import server as server_command
from crews_jax.data.loading import load
from crews_jax.live import edge_files, magnitudes, wire
from crews_jax.live.edge import TrainingEdge, setup_of
from crews_jax.live.folder import LiveFolder
from crews_jax.live.server import Pace, TrainingServer
from crews_jax.live.transport import Hub, Line
from crews_jax.system import networks_of
from sweep_jax import InputError, load_model, load_results, sweep
from tests.crews_jax import tiny

pytestmark = pytest.mark.usefixtures("quick_compiles")
KEY, ANY_PORT = b"k" * 32, "tcp://127.0.0.1:0"


@pytest.fixture
def dataset(tmp_path):
    np.savez(tmp_path / "views.npz", **tiny.arrays(missing=0.1))
    return str(tmp_path / "views.npz")


class Faulty(TrainingEdge):
    """`faults` maps a message's kind and round to what happens in its place, once."""

    def handle(self, message):
        fault = self.faults.pop((message.kind, message.fields.get("round")), None)
        if fault == "dies":
            self._forget()
        elif fault == "swells":
            self._encoder = self._encoder._replace(params=jax.tree.map(lambda w: 1e4 * w, self._encoder.params))
            super().handle(message)
        elif isinstance(fault, float):
            z = np.full(self._programs.gradient[0][0].shape, fault, np.float32)
            self._line.send("features", z, ticket=self._ticket, round=message.fields["round"], compute_s=0.0)
            self._serial += 1
        elif fault != "lost":
            self._late = fault == "late"
            super().handle(message)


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
        if results[name].dtype.kind == "f":
            np.testing.assert_allclose(live[name], results[name], atol=1e-5, rtol=1e-4, err_msg=name)
        else:
            np.testing.assert_array_equal(live[name], results[name], err_msg=name)
    models = load_model(out, run.id), load_model(out.with_name("replayed"), run.id)
    # Adam divides by the gradient's size, which magnifies the rounding of the few that are nearly 0.
    for apart in jax.tree.leaves(jax.tree.map(lambda a, b: abs(a - b), *models)):
        assert np.quantile(apart, 0.999) < 1e-5 and apart.max() < 2e-4


def test_the_simulator_repeats_a_run_with_every_fault_and_a_restarted_server(dataset, tmp_path):
    config = CrewsConfig(
        dataset=dataset, rounds=24, eval_every=8, batch_size=8, align_every=7, window=1.0, time_warp=0.1
    )
    faults = {
        0: {("call", 1): "late", ("call", 3): 3e38, ("call", 18): np.nan},
        1: {("gradient", 2): "lost", ("save", None): "lost", ("call", 22): "swells"},
        2: {("call", 0): 1e4, ("call", 17): "dies"},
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
    assert 11 <= rounds[0] <= 13
    assert [what.partition(" times")[0] for what in refusals] == [
        "the features of receiver 1, as they hold NaN or infinity",
        "the features of receiver 2, as they are over 100",
        "the weights of receiver 2, as they are over 100",
    ]
    trace = pd.read_csv(out / "trace.csv", na_values="lost").set_index(["receiver", "round"])
    assert trace["arrival_s"][1, 2] > 1 and trace["arrival_s"][[(1, 4), (1, 19), (2, 23), (3, 1)]].isna().all()
    assert trace["arrival_s"][3, 2] < 1 and trace["encoder_state"][2, 24] == "restored"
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


def test_edges_that_all_grow_have_diverged_and_are_not_at_fault(dataset, tmp_path):
    config = CrewsConfig(dataset=dataset, rounds=20, batch_size=8, window=30.0, learning_rate=1e15)
    folder = LiveFolder(tmp_path / "live", config, data := load(config), ())
    with Hub(ANY_PORT, KEY, 2**20, print) as hub, folder.opened() as progress, edges(hub.address, data, {}):
        server = TrainingServer(folder, progress, hub, Pace(save_every=2, save_seconds=30))
        try:
            with pytest.raises(InputError, match="Lower --learning_rate"):
                server.train(print)
        finally:
            server.fleet.roster.finish()


OWN = """
import flax.linen as nn, optax
from crews_jax.methods import Method, backbone

class Encoder(nn.Module):
    @nn.compact
    def __call__(self, x):
        return {0} * nn.Dense(2)(x.mean(axis=1))

encoder = Encoder()
method = Method(lambda config, classes: (encoder, backbone(config, classes)[1]))
optimizer = lambda rate: optax.sgd({0} * rate)
"""


@pytest.mark.parametrize("name", ["encoder", "method", "optimizer"])
def test_an_edge_whose_part_computes_something_else_is_refused(dataset, tmp_path, monkeypatch, name):
    for file, factor in (("server", 2), ("same", 2), ("other", 3)):
        (tmp_path / f"{file}.py").write_text(OWN.format(factor))
    config = CrewsConfig(dataset=dataset, batch_size=8, **{name: f"{tmp_path}/server.py:{name}"})
    run = LiveFolder(tmp_path / "live", config, data := load(config), ()).run
    monkeypatch.setattr("crews_jax.live.programs.for_edge", lambda *_: None)

    def prepare(file):
        edge = TrainingEdge(line := mock.Mock(), 0, data.train.x[0], {name: f"{tmp_path}/{file}.py:{name}"}, float)
        edge.handle(wire.Message.read(wire.frames("setup", **setup_of(run))))
        return line.log.call_args.args[0]

    assert "is ready" in prepare("same")
    with pytest.raises(InputError, match=f"--{name}=.*other.py.* does not compute what the server's does"):
        prepare("other")


def test_large_features_are_admitted_if_the_servers_copy_gives_them_too():
    config, data = CrewsConfig(batch_size=4), make_views(**tiny.arrays())
    networks, x = networks_of(config, data), data.train.x[1]
    like = jax.eval_shape(lambda: networks.encoder.init(jax.random.key(0), x)["params"])
    params = jax.tree.map(lambda leaf: 100 * leaf, tiny.random_like(like))
    z, copies = tiny.encode(params, x), jax.tree.map(lambda leaf: np.stack([0 * leaf, leaf]), params)
    scale = magnitudes.FeatureScale(config, data)
    assert abs(z).max() > 1e5 and not scale.admits(z, 0, copies) and scale.admits(z, 1, copies)
    assert not scale.admits(1e4 * z, 1, copies)


@pytest.mark.parametrize("named", ["{folder}/mine.py:heavy", "heavy#1234"])
def test_an_edge_never_runs_a_file_that_the_server_names(tmp_path, named):
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    setup = wire.frames(
        "setup", settings={"optimizer": named.format(folder=tmp_path)}, codes={}, classes=2, receivers=2, setup="s"
    )
    with pytest.raises(InputError, match="optimizer"):
        TrainingEdge(None, 0, np.zeros((4, 5, 4), np.float32), {}, float).handle(wire.Message.read(setup))
    assert not (tmp_path / "ran").exists()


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
