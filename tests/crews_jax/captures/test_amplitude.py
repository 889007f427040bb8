"""The amplitude recipe, windows of long captures, and the public sets' arrays."""

import dataclasses

import numpy as np
import pytest
import scipy.io

from crews_jax import CrewsConfig
from crews_jax.captures.amplitude import amplitudes, interval_means
from crews_jax.captures.public_sets import public_arrays
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.streams import Stream
from crews_jax.commands import prepare
from crews_jax.data.loading import load
from tests.crews_jax.captures import simulated as sim

GENERATOR = np.random.default_rng(0)
TIME = np.r_[0, np.cumsum(GENERATOR.gamma(2, 1 / 40, 250))]
TIME = TIME[TIME < 10.4]


@pytest.mark.parametrize("intervals", [5, 500])
def test_interval_means_equal_a_fine_sampling_of_numpys_interpolation(intervals):
    values, edges = np.sin(7 * TIME), np.linspace(-0.3, 11, intervals + 1)
    fine = edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(4000) + 0.5) / 4000
    expected = np.interp(fine, TIME, values).mean(axis=1)
    np.testing.assert_allclose(interval_means(values[:, None], TIME, edges)[:, 0], expected, atol=1e-5)


def test_uneven_packets_give_the_amplitude_at_each_frames_own_time():
    level, recipe = np.array([1.0, 2, 3]), Recipe(recipe="amplitude", frames=100, bins=3)
    csi = (level * (2 + np.sin(2 * TIME)[:, None]) * np.exp(1j * 40 * TIME)[:, None])[..., None]
    expected = 2 + np.sin(2 * recipe.frame_times(TIME[-1]))[:, None]
    np.testing.assert_allclose(amplitudes(Stream(csi, TIME, "", ()), recipe).power ** 0.5, level * expected, rtol=0.02)
    relative = amplitudes(Stream(csi, TIME, "", ()), Recipe(recipe="amplitude", frames=100, bins=3, relative=True))
    np.testing.assert_allclose(relative.power**0.5, np.tile(expected / expected.mean(), 3), rtol=0.02)


@pytest.fixture
def slow_lab(tmp_path):
    """Eight recordings of 10 s at two boards. One capture has a hole, and one ends early."""
    rows = ["recording,receiver,path,label"]
    for take in range(8):
        for receiver in "ab":
            keep = {(0, "a"): (TIME < 2.2) | (TIME > 3.9), (1, "b"): TIME < 4.3}.get((take, receiver), TIME >= 0)
            (tmp_path / f"{take}{receiver}.csv").write_bytes(sim.capture_bytes("esp32", 0.1, TIME[keep], take))
            rows.append(f"take{take},{receiver},{take}{receiver}.csv,{'xy'[take % 2]}")
    (tmp_path / "manifest.csv").write_text("\n".join(rows))


def test_windows_are_samples_and_a_recording_stays_on_one_side(command, slow_lab):
    status, text = command(prepare, "--manifest=manifest.csv", "--recipe=amplitude", "--split_seconds=2", "--out=a.npz")
    assert status == 0 and "1 of its 5 windows were left out" in text and "3 of its 5 windows" in text
    arrays = dict(np.load("a.npz"))
    assert arrays["x"].shape == (40, 2, 64, 61) and arrays["start_s"].tolist() == [0, 2, 4, 6, 8] * 8
    assert np.argwhere(~arrays["present"]).tolist() == [[1, 0], [7, 1], [8, 1], [9, 1]]

    arrays["x"][:] = np.repeat(np.arange(8), 5)[:, None, None, None]  # each sample now shows its recording
    np.savez("marked.npz", **arrays)
    for split in ({"validation_fraction": 0.3}, {"folds": 4, "fold": 1}):
        data = load(CrewsConfig(dataset="marked.npz", scale="shared", **split))
        sides = [side for side in (data.train, data.test, data.validation) if side is not None]
        marks = [side.x[..., 0, 0] if side.present is None else side.x[side.present][:, 0, 0] for side in sides]
        assert sum(len(np.unique(each)) for each in marks) == 8


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--recipe=ratio"], "--recipe=motion takes slower captures"),
        (["--recipe=amplitude", "--split_seconds=60"], "too short"),
        (["--recipe=amplitude", "--split_seconds=0.1"], "in each window of 0.1 s: too short"),
        (["--recipe=amplitude", "--max_doppler_hz=9"], "--max_doppler_hz has no effect"),
        (["--recipe=widar", "--split_seconds=2"], "--split_seconds has no effect"),
        (["--relative"], "--relative has no effect"),
        (["--seconds=1", "--split_seconds=2"], "give one"),
    ],
)
def test_a_recipe_that_does_not_suit_is_named(command, slow_lab, flags, cause):
    status, text = command(prepare, "--manifest=manifest.csv", "--out=a.npz", *flags)
    assert status == 2 and cause in text


@pytest.mark.parametrize("recipe", ["ratio", "amplitude"])
def test_a_real_log_is_cut_into_samples(command, shared_data, tmp_path, recipe):
    log = shared_data / "parser_fixtures/example_100hz_pitraffic.csv"
    (tmp_path / "m.csv").write_text(f"recording,receiver,path,label\nwalk,board,{log},walk\n")
    assert command(prepare, "--manifest=m.csv", f"--recipe={recipe}", "--split_seconds=2", "--out=a.npz")[0] == 0
    x = np.load("a.npz")["x"]
    assert len(np.unique(x, axis=0)) == 6 and np.isfinite(x).all()  # the log lasts 13.1 s


def write_public_set(folder, name):
    """Four samples. Antenna a of sample s has the amplitude 10 s + a throughout."""
    values = (10.0 * np.arange(4)[:, None] + np.arange(3))[:, None, :, None] * np.ones((1, 20, 1, 30))
    if name == "SignFi":
        csi = 1j * values.transpose(1, 3, 2, 0)
        scipy.io.savemat(
            folder / "signs.mat", {"csid_lab": csi, "csiu_lab": 2 * csi, "label_lab": [[1], [2], [1], [2]]}
        )
        return folder / "signs.mat"
    for part, rows in (("train", values[:2].reshape(2, 20, 90)), ("test", values[2:].reshape(2, 20, 90))):
        files = {f"data/X_{part}.csv": rows, f"label/y_{part}.csv": np.array([1, 2])}
        if name == "NTU-Fi":
            files = {f"{part}_amp/{label}/0.mat": row.T for label, row in zip("12", rows, strict=True)}
        for path, array in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            with (folder / path).open("wb") as file:
                scipy.io.savemat(file, {"CSIamp": array}) if name == "NTU-Fi" else np.save(file, array)
    return folder


@pytest.mark.parametrize("name", ["UT-HAR", "NTU-Fi", "SignFi"])
def test_a_public_sets_antennas_become_receivers(command, tmp_path, name):
    path = write_public_set(tmp_path, name)
    assert command(prepare, f"--public_set={path}", "--out=a.npz", "--frames=4")[0] == 0
    arrays = np.load("a.npz")
    sample = np.round(arrays["x"][:, 0, 0, 0] / 10)
    expected = np.broadcast_to((10 * sample[:, None] + np.arange(3))[..., None, None], (4, 3, 4, 61))
    np.testing.assert_allclose(arrays["x"], expected, atol=1e-5)
    assert sorted(sample) == [0, 1, 2, 3] and (arrays["label"] == sample % 2).all() and name in str(arrays["note"])
    assert "test" not in arrays if name == "SignFi" else (arrays["test"] == (sample > 1)).all()
    assert (
        "--split_seconds has no effect"
        in command(prepare, f"--public_set={path}", "--out=b.npz", "--split_seconds=1")[1]
    )
    scipy.io.savemat("other.mat", {"a": 1})
    assert "is not of SignFi" in command(prepare, "--public_set=other.mat", "--out=b.npz")[1]


SMALL = Recipe(recipe="amplitude", frames=20, bins=30)


def test_ut_har_is_tested_on_val_and_test_together(tmp_path):
    write_public_set(tmp_path, "UT-HAR")
    for name in ("data/X", "label/y"):
        (tmp_path / f"{name}_val.csv").write_bytes((tmp_path / f"{name}_test.csv").read_bytes())
    arrays = public_arrays(tmp_path, SMALL)
    assert arrays["recording"][arrays["test"]].tolist() == ["test1", "test2", "val1", "val2"]


@pytest.mark.parametrize(
    ("name", "classes", "tested"), [("NTU-Fi_HAR", 6, "test"), ("NTU-Fi-HumanID", 2, "train"), ("gaits", 14, "train")]
)
def test_ntu_fi_humanid_has_its_folders_swapped(tmp_path, name, classes, tested):
    folder = write_public_set(tmp_path / name, "NTU-Fi")
    for label in range(3, classes + 1):
        (folder / f"train_amp/{label}").mkdir()
    arrays = public_arrays(folder, SMALL)
    assert arrays["recording"][arrays["test"]].tolist() == [f"{tested}_amp/1/0", f"{tested}_amp/2/0"]


def test_signfis_variables_are_its_users(tmp_path):
    users = {f"csi{user}": np.full((4, 30, 3, 2), user + 0j) for user in (3, 1, 2)}
    scipy.io.savemat(tmp_path / "five.mat", users | {"label": [[1], [2]] * 3})
    arrays = public_arrays(tmp_path / "five.mat", SMALL)
    assert arrays["user"].tolist() == arrays["x"][:, 0, 0, 0].round().tolist() == [1, 1, 2, 2, 3, 3]
    assert "user" not in public_arrays(write_public_set(tmp_path, "SignFi"), SMALL)


@pytest.mark.parametrize("name", ["UT-HAR", "NTU-Fi"])
@pytest.mark.parametrize("level", [-50, 0, 40])
def test_relative_decibels_leave_the_motion_alone(tmp_path, name, level):
    motion = np.repeat([0.5, 1.5], 10)[:, None]
    decibels = level + np.linspace(-10, 10, 90) + 20 * np.log10(motion)
    write_public_set(tmp_path, name)
    with (tmp_path / ("data/X_test.csv" if name == "UT-HAR" else "test_amp/1/0.mat")).open("wb") as file:
        np.save(file, [decibels] * 2) if name == "UT-HAR" else scipy.io.savemat(file, {"CSIamp": decibels.T})
    x = public_arrays(tmp_path, dataclasses.replace(SMALL, relative=True))["x"][0]
    np.testing.assert_allclose(x[:, [0, -1]], np.broadcast_to(motion[[0, -1]], (3, 2, 30)), rtol=1e-5)
