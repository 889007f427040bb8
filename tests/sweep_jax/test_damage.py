"""Every kind of file in a result folder, cut and damaged."""

import dataclasses
import json
import shutil
import warnings

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from sweep_jax import InputError, ResultWarning, grid, load_model, load_results, sweep
from sweep_jax.store import checkpoint
from sweep_jax.store.folder import ResultFolder
from tests.sweep_jax.toy import TOY, ToyConfig

QUIET = dataclasses.replace(TOY, report=lambda *_: None)
CONFIGS = grid(ToyConfig(rounds=10), seed=range(3))
KINDS = ["manifest.json", "runs/*.json", "checkpoints/*.npz", "results.nc", "runs.csv", ".lock"]
KINDS += [
    f"checkpoints/in_flight/**/{name}" for name in ("runs.json", "*.msgpack", "checksum.json", "*METADATA", "*.txt")
]


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """A folder with two finished runs and one in flight, and the results and models of an unbroken sweep."""
    folder, whole = tmp_path_factory.mktemp("stopped"), tmp_path_factory.mktemp("whole")
    expected, save = sweep(QUIET, CONFIGS, out=whole, chunk_size=1), checkpoint.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    sweep(QUIET, CONFIGS[:2], out=folder, chunk_size=1)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint, "save", save_and_stop)
        sweep(QUIET, CONFIGS, out=folder, chunk_size=1, checkpoint_seconds=0)
    return folder, expected, {run: load_model(whole, run)["layer"]["theta"] for run in expected["run_id"].values}


def damaged(content, how, place, bit):
    at = int(place * len(content))
    if how == "flip" and content:
        return content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :]
    tails = {"cut": b"", "zeros": bytes(len(content) - at), "hole": bytes(16) + content[at + 16 :]}
    return content[:at] + tails.get(how, content[at:] + b"junk")


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.sampled_from(["flip", "cut", "zeros", "hole", "junk"]), st.integers(0, 999), st.integers(0, 7))
def test_a_sweep_ends_in_the_clean_results_or_names_the_file(stopped, tmp_path_factory, kind, how, place, bit):
    original, expected, models = stopped
    folder = shutil.copytree(original, tmp_path_factory.mktemp("copy") / "out")
    (folder / ".lock").touch()
    path = sorted(folder.glob(kind))[0]
    path.write_bytes(damaged(path.read_bytes(), how, place / 1000, bit))
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", ResultWarning)
        try:
            results = sweep(QUIET, CONFIGS, out=folder, chunk_size=1, checkpoint_seconds=0)
        except InputError as error:  # only a flip that turns the version into another can end here
            assert f"{path} has format_version" in str(error)
            return
    xr.testing.assert_identical(results, expected)
    xr.testing.assert_equal(load_results(folder), expected)
    np.testing.assert_array_equal(xr.load_dataset(folder / "results.nc")["train_loss"], expected["train_loss"])
    for run_id, theta in models.items():
        np.testing.assert_array_equal(load_model(folder, run_id)["layer"]["theta"], theta)
    if (folder / "damaged").exists():
        assert any(str(path.parent) in str(each.message) for each in said)


def test_one_changed_digit_costs_one_run_and_the_evidence_is_kept(tmp_path):
    clean = sweep(QUIET, CONFIGS, out=tmp_path)
    path, *others = sorted(tmp_path.glob("runs/*.json"))
    record, stamps = json.loads(path.read_text()), [other.stat().st_mtime_ns for other in others]
    record["metrics"]["test_accuracy"][-1] += 0.01
    path.write_text(text := json.dumps(record))
    with pytest.warns(ResultWarning, match=f"{path.name} is damaged"):
        partial = load_results(tmp_path)
    assert partial.sizes["run"] == 2 and path.name in partial.attrs["warnings"]
    with pytest.warns(ResultWarning, match=f"{path.name} is damaged.*computed again"):
        xr.testing.assert_identical(sweep(QUIET, CONFIGS, out=tmp_path), clean)
    assert [other.stat().st_mtime_ns for other in others] == stamps
    assert (tmp_path / "damaged/1" / path.name).read_text() == text


def test_a_model_of_another_run_is_refused_by_name(tmp_path):
    first, second, _ = sweep(QUIET, CONFIGS, out=tmp_path)["run_id"].values
    shutil.copy(ResultFolder(tmp_path).model_path(second), ResultFolder(tmp_path).model_path(first))
    with pytest.raises(InputError, match=f"{first}.npz is damaged"):
        load_model(tmp_path, first)


def test_another_programs_manifest_is_left_alone(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "my extension"}')
    with pytest.raises(InputError, match=r"manifest\.json .* or no sweep wrote it"):
        sweep(QUIET, CONFIGS, out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["manifest.json"]
