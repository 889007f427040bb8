"""A lab whose captures stay at its three receivers: it trains, and then recognises a stream."""

import contextlib
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

from crews_jax import CREWS, CrewsConfig, load_run
from crews_jax.captures.following import recent
from crews_jax.commands import predict, prepare
from sweep_jax import InputError, load_results, sweep
from tests.crews_jax.captures.simulated import ticking_log

UNIX, NAMES = 1_700_000_040, ("door", "roof", "window")
RECIPE = "--recipe=amplitude", "--relative", "--frames=16", "--bins=4", "--split_seconds=3"
SETTINGS = {"rounds": 40, "eval_every": 20, "batch_size": 16, "window": 30.0, "validation_fraction": 0.3}


@contextlib.contextmanager
def system(*flags):
    """Start a server, and yield it with a function that starts an edge."""
    with contextlib.ExitStack() as stack:

        def start(name, *flags, **pipes):
            program = [sys.executable, "-m", f"crews_jax.commands.{name}", *flags]
            stack.callback((process := stack.enter_context(subprocess.Popen(program, **pipes))).kill)
            return process

        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        server = start("server", *flags, "--port=0", "--start_seconds=200", **pipes)
        address = re.search(r"Listening on (\S+)\.", server.stderr.readline())[1]
        yield server, lambda *flags, **pipes: start("edge", f"--server={address}", *flags, **pipes)


@pytest.fixture(scope="module")
def lab(tmp_path_factory, quick_module):
    """Four sessions of a minute. The roof's logger begins 12 s late, and the window's misses the third session."""
    folder, labels, listed = (
        tmp_path_factory.mktemp("lab"),
        ["recording,label,start_s,end_s"],
        ["recording,receiver,path"],
    )
    with contextlib.chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(folder))
        for session in range(4):
            labels += [f"day{session},still,0,30", f"day{session},wave,0:30,1:00"]
            for k, name in enumerate(NAMES[: 2 if session == 2 else 3]):
                Path(name).mkdir(exist_ok=True)
                log = ticking_log(60 * session + 12 * (name == "roof"), 60 * session + 60, 7 * k, UNIX, seed=k)
                Path(name, f"day{session}.csv").write_bytes(log)
                listed.append(f"day{session},{name},{name}/day{session}.csv")
        Path("labels.csv").write_text("\n".join(labels)), Path("manifest.csv").write_text("\n".join(listed))
        flags = [f"--{name}={value}" for name, value in SETTINGS.items()]
        with system("--labels=labels.csv", "--receivers=3", *RECIPE, *flags, "--out=live") as (server, edge):
            edges = [edge(f"--receiver={name}", f"--captures={name}") for name in reversed(NAMES)]
            said = server.communicate(timeout=400)[1]
            assert [process.wait(60) for process in (server, *edges)] == [0] * 4, said
        load_run("live").export("model", "onnx")
    return folder


def test_edges_with_their_own_captures_train_the_simulators_model(lab, command):
    flags = f"--manifest={lab / 'manifest.csv'}", f"--labels={lab / 'labels.csv'}", *RECIPE
    assert command(prepare, *flags, "--out=all.npz")[0] == 0
    central, kept = np.load("all.npz"), np.load(lab / "live/samples.npz")
    assert kept["x"].size == 0 and central["present"].sum(axis=0).tolist() == [80, 64, 60]
    for name in ("label", "present", "recording", "start_s", "receiver_names", "norms"):
        np.testing.assert_array_equal(kept[name], central[name], name)

    config = CrewsConfig(dataset="all.npz", condition="trace", trace=str(lab / "live/trace.csv"), **SETTINGS)
    simulated, live, run = sweep(CREWS, [config], out="simulated"), load_results(lab / "live"), load_run(lab / "live")
    for name in ("train_loss", "test_accuracy", "validation_accuracy", "test_macro_f1", "empty_rate"):
        np.testing.assert_allclose(live[name], simulated[name], rtol=1e-3, atol=1e-6, err_msg=name)
    for apart in jax.tree.leaves(jax.tree.map(lambda a, b: abs(a - b), run.model, load_run("simulated").model)):
        assert np.quantile(apart, 0.99) < 1e-4
    with pytest.raises(InputError, match="stayed at its edges"):
        run.evaluate()
    with pytest.raises(InputError, match="stayed at the edges"):
        sweep(CREWS, [CrewsConfig(dataset=str(lab / "live/samples.npz"))])


def stream(seconds, late, gone):
    """The roof begins `late`, and the window is `gone` for a while. Returns how many hear each window."""
    logs = [[(0, seconds)], [(late, seconds)], [(0, gone[0]), (gone[1], seconds)]]
    for k, (name, parts) in enumerate(zip(NAMES, logs, strict=True)):
        Path(f"{name}.csv").write_bytes(b"".join(ticking_log(*part, 1500 * k, UNIX, seed=k) for part in parts))
    start = np.arange(0, seconds, 3)
    return 1 + (start >= late) + ((start < gone[0]) | (start >= gone[1]))


def assert_recognised(folder, heard):
    table = pd.read_csv(Path(folder, "predictions.csv"))
    assert (table["start_s"] - UNIX).tolist() == list(range(0, 3 * len(heard), 3))
    assert table["receivers"].tolist() == heard.tolist()
    assert table["prediction"].tolist() == [("still", "wave")[at // 10 % 2] for at in range(len(heard))]
    assert pd.Timestamp(table["time"][1]).timestamp() == UNIX + 3


def test_an_hour_is_recognised_at_a_flat_cost(lab, command, monkeypatch):
    heard, decoded, read = stream(3600, late=12, gone=(1200, 1500)), [], recent._read
    monkeypatch.setattr(recent, "_read", lambda format, data: decoded.append(len(data)) or read(format, data))
    Path("now.csv").write_text("recording,receiver,path\n" + "".join(f"now,{name},{name}.csv\n" for name in NAMES))
    flags = f"--run={lab / 'model'}", "--manifest=now.csv", "--follow", "--idle_seconds=0.2", "--out=hour"
    status, text = command(predict, *flags)
    assert status == 0, text
    assert_recognised("hour", heard)
    first, last = np.array_split(decoded, 6)[::5]
    assert last.mean() < 1.1 * first.mean() and max(decoded) < 2**20


def test_edges_follow_a_file_and_a_pipe(lab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    heard, model = stream(120, late=12, gone=(30, 60)), f"--model={lab / 'model'}"
    with system(model, "--follow", "--window=5", "--idle_seconds=3", "--out=served") as (server, edge):
        edges = [edge(model, "--follow", f"--receiver={name}", f"--captures={name}.csv") for name in NAMES[1:]]
        with Path("door.csv").open("rb") as log:
            edges.append(edge(model, "--follow", "--receiver=door", stdin=log))
        said = server.communicate(timeout=300)[1]
        assert [process.wait(60) for process in (server, *edges)] == [0] * 4, said
    heard[-1] = 1  # only the pipe has ended, and the files may yet complete their last window
    assert_recognised("served", heard)


def test_a_served_recording_is_aligned_by_time(lab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = f"--model={lab / 'model'}"
    with system(model, "--window=60", "--out=served") as (server, edge):
        for name in NAMES:
            edge(model, f"--receiver={name}", f"--captures={lab / name}")
        server.communicate("day0\n", timeout=300)
    table = pd.read_csv("served/predictions.csv")
    assert table["receivers"].tolist() == [2] * 4 + [3] * 16
    assert table["prediction"].tolist() == ["still"] * 10 + ["wave"] * 10


OWN = """
import numpy as np

def reader(path):
    rows = np.loadtxt(path)
    return rows[:, 1:].reshape(len(rows), 3, 2), rows[:, 0]

def steps(stream, recipe):
    return np.full((recipe.frames, recipe.bins), np.abs(np.diff(stream.csi, axis=0)).mean())
"""


def test_own_code_antennas_intervals_and_overlap_reach_the_predictions(command, quick_compiles):
    Path("mine.py").write_text(OWN)
    time, rows = np.arange(240) / 20, ["recording,receiver,path,label,start_s,end_s"]
    for take in range(3):
        noise = np.random.default_rng(take).normal(size=(240, 6)) * np.where(time < 6, 0.01, 0.2)[:, None]
        np.savetxt(f"{take}.txt", np.c_[time, 1 + noise])
        rows += [f"t{take},door,{take}.txt,still,0,6", f"t{take},door,{take}.txt,wave,6,12"]
    Path("m.csv").write_text("\n".join(rows))
    own, cut = ["--reader=mine.py:reader", "--recipe=mine.py:steps"], ["--split_seconds=2", "--hop_seconds=1"]
    shape = "--frames=4", "--bins=3", "--antennas_as_receivers=2"
    assert command(prepare, "--manifest=m.csv", "--out=a.npz", *own, *cut, *shape)[0] == 0
    sweep(CREWS, [CrewsConfig(dataset="a.npz", method="linear", rounds=30, learning_rate=0.1)], out="run")
    assert "Give it as --recipe=FILE.py:NAME" in command(predict, "--run=run", "--manifest=m.csv")[1]
    status, text = command(predict, "--run=run", "--manifest=m.csv", "--out=p", *own)
    table = pd.read_csv("p/predictions.csv")
    assert status == 0 and "100.0% of 30" in text and set(table["receivers"]) == {2}
    assert table["start_s"][:10].tolist() == [0, 1, 2, 3, 4, 6, 7, 8, 9, 10]
