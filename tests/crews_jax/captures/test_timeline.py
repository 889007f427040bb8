"""Long recordings as labs hold them: loggers that start apart, intervals, overlapping windows, and own code."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from crews_jax import CrewsConfig, read_csi
from crews_jax.captures.prepare.labels import read_labels
from crews_jax.commands import prepare
from crews_jax.data.loading import load
from sweep_jax import InputError
from tests.crews_jax.captures.simulated import ticking_log

UNIX = 1_700_000_000
AS_IT_IS = "--recipe=amplitude", "--frames=4", "--bins=3"


def ramp(path, start, end, zero=0.0, antennas=1):
    """Subcarrier 0 over subcarrier 2 is 1 + t / 100 at time t, and further antennas add 1 each."""
    time = np.arange(start, end, 0.05)
    csi = np.ones((len(time), 3, antennas))
    csi[:, 0] = 1 + time[:, None] / 100 + np.arange(antennas)
    np.savez(path, csi=csi, time=zero + time)


def moments(arrays):
    """The middle of each view in time, (sample, receiver), as its values show it."""
    x = np.where(arrays["present"][..., None, None], arrays["x"], np.nan)
    return 100 * ((x[..., 0] / x[..., 2]).mean(axis=2) - 1)


def prepared(command, manifest, *flags):
    Path("m.csv").write_text(manifest)
    status, text = command(
        prepare, "--manifest=m.csv", f"--out={(out := f'{len(list(Path().iterdir()))}.npz')}", *flags
    )
    assert status == 0, text
    return dict(np.load(out)) | {"path": out, "said": text}


def test_a_late_logger_is_placed_by_the_shared_clock_and_windows_overlap(command):
    ramp("a.npz", 0, 30, UNIX), ramp("b.npz", 12, 24, UNIX)
    listed = "recording,receiver,path,label\nr,a,a.npz,x\nr,b,b.npz,x\n"
    arrays = prepared(command, listed, *AS_IT_IS, "--split_seconds=3", "--hop_seconds=1.5")
    start = 1.5 * np.arange(19)
    np.testing.assert_allclose(arrays["start_s"], start)
    expected = np.stack([start, np.where((start >= 12) & (start <= 21), start, np.nan)], axis=1) + 1.5
    np.testing.assert_allclose(moments(arrays), expected, atol=0.03)
    with pytest.raises(InputError, match="overlap"):
        load(CrewsConfig(dataset=arrays["path"], split_by="sample"))


@pytest.mark.parametrize(
    ("counter", "began", "first"), [(12, ("", ""), 4), (0, ("0", "0:12"), 4), (0, ("", ""), None)], ids=str
)
def test_a_shorter_capture_without_a_clock_is_dated_or_left_out(command, counter, began, first):
    Path("a.csv").write_bytes(ticking_log(0, 30)), Path("b.csv").write_bytes(ticking_log(12, 30, counter - 12))
    rows = [f"r,{name},{name}.csv,x,0,30,{start}" for name, start in zip("ab", began, strict=True)]
    listed = "\n".join(["recording,receiver,path,label,start_s,end_s,began_s", *rows])
    arrays = prepared(command, listed, *AS_IT_IS, "--split_seconds=3")
    assert arrays["present"][:, 1].tolist() == [first is not None and at >= first for at in range(10)]
    if first:
        np.testing.assert_allclose(arrays["x"][first:, 0], arrays["x"][first:, 1], rtol=1e-5)
    else:
        assert "began late or ended early" in arrays["said"]


@pytest.mark.parametrize(
    "times", [("2", "9 s", "10,0", "16s"), ("0:02", "0:09", "00:00:10", "0:16.0"), [UNIX + t for t in (2, 9, 10, 16)]]
)
def test_no_window_leaves_its_interval(command, times):
    ramp("a.npz", 0, 20, UNIX)
    Path("labels.csv").write_text(
        "Recording;Start (s);End (s);Label;Day\nr;{};{};sit;1\nr;{};{};walk;2\n".format(*times)
    )
    listed, flags = "recording,receiver,path\nr,a,a.npz\n", (*AS_IT_IS, "--labels=labels.csv")
    arrays = prepared(command, listed, *flags, "--split_seconds=3", "--hop_seconds=2")
    np.testing.assert_allclose(moments(arrays)[:, 0], [3.5, 5.5, 7.5, 11.5, 13.5], atol=0.03)
    assert arrays["label"].tolist() == [0, 0, 0, 1, 1] and arrays["day"].tolist() == [1, 1, 1, 2, 2]
    assert len(set(arrays["recording"])) == 2 and "only one recording" in arrays["said"]
    np.testing.assert_allclose(moments(prepared(command, listed, *flags))[:, 0], [5.5, 13], atol=0.05)


def test_a_split_holds_whole_sessions_and_names_the_fold_of_any_column(command):
    rows = ["recording,receiver,path,label,start_s,end_s,Lab Table"]
    for at, table in enumerate(["left", "left", "right", "right"]):
        ramp(f"{at}.npz", 20 * at, 20 * at + 12, UNIX)
        rows += [f"s{at},a,{at}.npz,sit,0,6,{table}", f"s{at},a,{at}.npz,walk,6,12,{table}"]
    arrays = prepared(command, "\n".join(rows), *AS_IT_IS, "--split_seconds=2", "--hop_seconds=1")
    assert set(arrays["recording"]) == {"s0", "s1", "s2", "s3"} and "session" not in arrays
    assert len(load(CrewsConfig(dataset=arrays["path"])).test.label) == 10
    data = load(CrewsConfig(dataset=arrays["path"], fold_by="lab_table", fold=1))
    assert data.held_out == "lab_table right" and len(data.test.label) == 20


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("r,a,0,5\nr,b,4,9", "line 3: its interval overlaps that of line 2"),
        ("r,a,5,5", "not after"),
        ("r,a,0,5\ns,b,,", "line 3: start_s and end_s are empty"),
        ("r,a,2025-03-01 14:05:00,2025-03-01 14:06:00", "date and zone"),
        ("r,a,0,5\nr,b,0,5", "has the label 'b' here"),
    ],
)
def test_doubtful_intervals_are_refused(tmp_path, rows, cause):
    (tmp_path / "labels.csv").write_text(f"recording,label,start_s,end_s\n{rows}\n")
    with pytest.raises(InputError, match=cause):
        read_labels(tmp_path / "labels.csv")


def test_antennas_become_receivers(command):
    ramp("a.npz", 0, 6, antennas=2)
    flags = *AS_IT_IS, "--antennas_as_receivers=2", "--split_seconds=3"
    arrays = prepared(command, "recording,receiver,path,label\nr,door,a.npz,x\n", *flags)
    assert arrays["receiver_names"].tolist() == ["door/1", "door/2"]
    np.testing.assert_allclose(moments(arrays), [[1.5, 101.5], [4.5, 104.5]], atol=0.03)


def test_decoded_csi_in_any_order_of_axes(tmp_path):
    csi = np.random.default_rng(0).normal(size=(9, 30, 3, 2)).view(complex)[..., 0]
    np.savez(tmp_path / "a.npz", CSI=csi.swapaxes(1, 2), Time=5 + np.arange(9)[:, None])
    capture = read_csi(tmp_path / "a.npz")
    assert np.array_equal(capture.csi[..., 0], csi) and (capture.origin, capture.time[-1]) == (5, 8)
    np.savez(tmp_path / "a.npz", csi=csi)
    with pytest.raises(InputError, match="no array named time"):
        read_csi(tmp_path / "a.npz")


OWN = """
import numpy as np

def table(path):
    rows = np.loadtxt(path, delimiter=",")
    return rows[:, 1:], rows[:, 0]

def ratio(stream, recipe):
    return np.full((recipe.frames, recipe.bins), -abs(stream.csi[:, 0] / stream.csi[:, 1]).mean())

def broken(stream, recipe):
    return 1 / 0
"""


def test_a_reader_and_a_recipe_of_the_users_own(command):
    Path("mine.py").write_text(OWN)
    pd.DataFrame({"t": np.arange(40) / 10, "a": 3.0, "b": 2.0}).to_csv("a.txt", header=False, index=False)
    listed, flags = "recording,receiver,path,label\nr,a,a.txt,x\n", ["--reader=mine.py:table", "--recipe=mine.py:ratio"]
    arrays = prepared(command, listed, *flags, "--split_seconds=2")
    np.testing.assert_allclose(arrays["x"], np.full((2, 1, 32, 61), -1.5))
    assert "mine.py" not in str(arrays["recipe"]) and '"ratio#' in str(arrays["recipe"])
    status, text = command(prepare, "--manifest=m.csv", "--out=b.npz", flags[0], "--recipe=mine.py:broken")
    assert status == 2 and "ZeroDivisionError" in text and "mine.py" in text
