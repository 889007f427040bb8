"""From simulated ESP32 captures to predictions: in a batch, and served by edges."""

import contextlib
import csv
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.special

from crews_jax import load_run
from crews_jax.commands import export, predict
from tests import manual

EXAMPLES = Path(__file__).parents[3] / "examples"
CHANCES = ["p_still", "p_sway", "p_wave"]


def program(name):
    return [sys.executable, "-m", f"crews_jax.commands.{name.removeprefix('crews-')}"]


@pytest.fixture(scope="module")
def lab(tmp_path_factory, quick_module):
    folder = tmp_path_factory.mktemp("tutorial")
    with contextlib.chdir(folder):
        manual.run_tutorial("captures")
    return folder


def manifest(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([("Path", "Receiver", "Recording"), *rows])
    return f"--manifest={path}"


def test_from_captures_to_predictions(lab, command, tmp_path):
    new = pd.read_csv(lab / "predictions/predictions.csv")
    assert len(new) == 90 and (new["prediction"] == new["label"]).mean() > 0.9

    # Without labels, in another order and letter case, with one receiver missing and one capture that is not there.
    rows = [(lab / f"lab/{name}/sway1.csv", name.upper(), "=both") for name in ("window", "door")]
    rows += [(lab / "lab/window/wave2.csv", "WINDOW", "one"), ("absent.csv", "DOOR", "none"), ("a.csv", "roof", "one")]
    run_flag, listed = f"--run={lab / 'results/lab'}", manifest(tmp_path / "m.csv", rows)
    status, text = command(predict, run_flag, listed, "--out=p")
    assert status == 0 and "no receiver roof" in text and "absent.csv" in text
    table, run, arrays = pd.read_csv("p/predictions.csv"), load_run(lab / "results/lab"), np.load(lab / "lab.npz")
    assert table[table["recording"] == "none"]["prediction"].isna().tolist() == [True]
    for name, recording, receivers in (("'=both", "sway1", (1, 2)), ("one", "wave2", (2,))):
        x = arrays["x"][arrays["recording"] == recording]
        expected = scipy.special.log_softmax(run.logits({k: x[:, k - 1] for k in receivers}), axis=1)
        np.testing.assert_allclose(np.log(table[table["recording"] == name][CHANCES]), expected, atol=1e-3)
    assert "is not empty" in command(predict, run_flag, listed, "--out=p")[1]
    assert "no receiver roof" in command(predict, run_flag, manifest(tmp_path / "m.csv", rows[-1:]), "--out=q")[1]

    assert command(export, run_flag, "--out=model")[0] == 0
    assert command(predict, "--run=model", f"--manifest={lab / 'lab/new.csv'}", "--out=onnx")[0] == 0
    np.testing.assert_allclose(pd.read_csv("onnx/predictions.csv")[CHANCES], new[CHANCES], atol=1e-4)

    (tmp_path / "views").mkdir()
    np.save("views/sway1.npy", view := arrays["x"][arrays["recording"] == "sway1"][:, 1][0])
    served = serve(lab, "wave11\n\nsway1\n../door/wave11\n")
    door_only = manifest(tmp_path / "m.csv", [(lab / "lab/door/wave11.csv", "door", "wave11")])
    assert command(predict, run_flag, door_only, "--out=door")[0] == 0
    np.testing.assert_allclose(
        np.log(served[CHANCES][:10]), np.log(pd.read_csv("door/predictions.csv")[CHANCES]), atol=1e-3
    )
    both = run.logits({1: arrays["x"][arrays["recording"] == "sway1"][:1, 0], 2: view[None]})
    np.testing.assert_allclose(np.log(served[CHANCES][10:11]), scipy.special.log_softmax(both, axis=1), atol=1e-3)
    assert served["receivers"].tolist() == [1] * 10 + [2] + [1] * 9 + [0]


def serve(lab, names):
    """The door's edge reads captures. The window's is the example, in a process that cannot import JAX."""
    without_jax = "import runpy, sys; sys.modules['jax'] = None; del sys.argv[0]; runpy.run_path(sys.argv[0])"
    with contextlib.ExitStack() as stack:

        def start(*arguments, **pipes):
            process = stack.enter_context(subprocess.Popen(arguments, text=True, **pipes))
            stack.callback(process.kill)
            return process

        flags = "--model=model", "--window=60", "--start_seconds=200", "--port=0", "--out=served"
        server = start(*program("server"), *flags, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
        address = re.search(r"Listening on (\S+)\.", server.stderr.readline())[1]
        edges = [
            start(
                *program("edge"),
                f"--server={address}",
                "--model=model",
                "--receiver=Door",
                f"--captures={lab}/lab/door",
            ),
            start(sys.executable, "-c", without_jax, EXAMPLES / "edge_without_jax.py", address, "model", "2", "views"),
        ]
        server.communicate(names, timeout=300)
        assert [process.wait(60) for process in (server, *edges)] == [0, 0, 0]
    return pd.read_csv("served/predictions.csv")
