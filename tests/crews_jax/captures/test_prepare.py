"""crews-prepare as a user runs it, and the training file of format version 1."""

import contextlib
import functools
import io
import json
from pathlib import Path

import filelock
import numpy as np
import pytest

from crews_jax import CREWS, CrewsConfig
from crews_jax.commands import prepare
from sweep_jax.store.datafile import read_arrays
from tests.crews_jax.captures.simulated import write_lab

# Written by crews-prepare from `write_lab` with these flags. Later releases must still open it.
VERSION_1 = Path(__file__).parents[2] / "formats/v1/training.npz"
VERSION_1_FLAGS = ("--frames=4", "--bins=7", "--max_doppler_hz=30", "--test_users=2")


@pytest.fixture
def run(tmp_path, command):
    write_lab(tmp_path)
    return functools.partial(command, prepare)


def test_a_manifest_becomes_the_stored_training_file(run, tmp_path):
    status, text = run("--manifest=manifest.csv", "--out=out/lab.npz", *VERSION_1_FLAGS)
    assert status == 0
    assert "2-window.dat, receiver window: empty" in text and "15 read (15 Intel 5300, 20 MHz), 1 skipped" in text
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "lab.faults.csv",
        "lab.npz",
        "lab.spectra.png",
    ]
    assert "2-window.dat,empty" in (tmp_path / "out/lab.faults.csv").read_text()
    written = read_arrays("out/lab.npz")
    for name, stored in read_arrays(VERSION_1).items():
        if stored.dtype.kind == "f":
            np.testing.assert_allclose(written[name], stored, atol=1e-3)
        elif name == "recipe":
            later = {"split_seconds": None, "relative": False, "transmitter": None}
            later |= dict.fromkeys(("reader", "hop_seconds", "antennas_as_receivers"))
            assert json.loads(str(written[name])) == json.loads(str(stored)) | later
        elif name != "format_version":
            np.testing.assert_array_equal(written[name], stored)

    before = Path("out/lab.npz").read_bytes()
    status, text = run("--manifest=manifest.csv", "--out=out/lab.npz")
    assert (status, Path("out/lab.npz").read_bytes()) == (2, before) and "will not be overwritten" in text


def test_the_loader_opens_a_version_1_file_whole():
    stored, views = read_arrays(VERSION_1), CREWS.load(CrewsConfig(dataset=str(VERSION_1)))
    assert stored["format_version"] == 1 and views.class_names == ("pull", "push")
    assert views.train.label.tolist() == views.test.label.tolist() == [0, 1, 0, 1]
    assert np.argwhere(~views.train.present).tolist() == [[1, 2]]
    x = np.concatenate([views.train.x, views.test.x], axis=1).swapaxes(0, 1) * views.deviation + views.mean
    np.testing.assert_allclose(x[stored["present"]], stored["x"][stored["present"]], atol=1e-6)
    assert stored["doppler_hz"][x[:2].mean(axis=2).argmax(axis=-1)].tolist() == [[-20, -10], [20, 10]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--widar_dir=."], "either --widar_dir"),
        (["--out=lab.mat"], "ends in .npz"),
        (["--frames=0"], "--frames=0"),
        (["--bins=21,41"], "--bins takes one value"),
        (["--gestures=wave"], "--gestures: no recording has the label wave"),
        (["--test_users=1..2"], "none to train on"),
        (["--test_rooms=1"], "do not say their room"),
        (["--test_rooms=1", "--test_users=1"], "two splits"),
        (["--recipe=widar", "--window_seconds=0.1"], "--window_seconds has no effect"),
        (["--recipe=widar", "--max_doppler_hz=100"], "the limit is 60"),
    ],
)
def test_a_refusal_names_its_flag_and_leaves_nothing(run, tmp_path, arguments, cause):
    status, text = run("--manifest=manifest.csv", "--out=lab.npz", *arguments)
    assert status == 2 and cause in text and not list(tmp_path.glob("lab*"))


def test_nothing_is_written_when_nothing_can_be_read(run, tmp_path):
    for path in tmp_path.glob("*.dat"):
        path.unlink()
    status, text = run("--manifest=manifest.csv", "--out=lab.npz")
    assert status == 2 and "0-door.dat, receiver door: missing" in text and not list(tmp_path.glob("lab*"))


def test_a_label_that_the_terminal_cannot_show_is_escaped(run, tmp_path):
    manifest, terminal = tmp_path / "manifest.csv", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    manifest.write_text(manifest.read_text().replace("push", "drücken"), encoding="utf-8")
    with contextlib.redirect_stdout(terminal):
        status, _ = run("--manifest=manifest.csv", "--out=lab.npz", *VERSION_1_FLAGS)
    assert status == 0 and rb"dr\xfccken 4" in terminal.buffer.getvalue()
    assert read_arrays("lab.npz")["class_names"][0] == "drücken"


def test_two_jobs_do_not_share_an_output(run, tmp_path):
    with filelock.FileLock(tmp_path / "lab.parts/.lock"):
        status, text = run("--manifest=manifest.csv", "--out=lab.npz")
    assert status == 2 and "another crews-prepare" in text


def test_a_second_job_keeps_the_first_ones_list_of_faults(run, tmp_path):
    Path("lab.faults.csv").write_text("my remarks")
    status, text = run("--manifest=manifest.csv", "--out=lab.npz", *VERSION_1_FLAGS)
    assert status == 0 and "lab.faults-2.csv" in text and Path("lab.faults.csv").read_text() == "my remarks"
    assert "skipped 1 of 16 captures (6%)" in CREWS.load(CrewsConfig(dataset="lab.npz")).warnings[0]


def test_skipping_most_recordings_is_a_failure_whose_cause_comes_last(run, tmp_path):
    for path in tmp_path.glob("[0-4]-*.dat"):
        path.write_bytes(b"")
    status, text = run("--manifest=manifest.csv", "--out=lab.npz", *VERSION_1_FLAGS)
    last = text.splitlines()[-1]
    assert status == 2 and "10 of 16 captures (62%), which cost 5 of 8" in last and "empty (0 bytes)" in last


def test_a_manifests_rooms_split_it_and_paths_are_found_as_on_macos(run, tmp_path):
    header, *rows = Path("manifest.csv").read_text().splitlines()
    (folder := tmp_path / "Cafe\u0301").mkdir()
    for path in tmp_path.glob("*.dat"):
        path.rename(folder / path.name)
    rows = [
        ",".join([*cells[:2], f"caf\xe9/{cells[2]}", *cells[3:], f"hall{cells[4]}"])
        for cells in (r.split(",") for r in rows)
    ]
    Path("manifest.csv").write_text("\n".join([f"{header},Room", *rows]), encoding="utf-8")
    status, text = run("--manifest=manifest.csv", "--out=lab.npz", "--test_rooms=hall2", *VERSION_1_FLAGS[:3])
    assert status == 0 and "15 read" in text and read_arrays("lab.npz")["test"].tolist() == [False] * 4 + [True] * 4
