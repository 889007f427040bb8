"""Folders that released versions wrote. They are never written again: a new format gets a new folder beside them.

In each, seed 0 has finished, and seed 1 stopped after the first of its two evaluations.
"""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from crews_jax import CREWS, CrewsConfig
from fl_jax import FL, FLConfig
from sweep_jax import InputError, grid, load_config, load_model, load_results, sweep
from sweep_jax.store import checkpoint
from sweep_jax.store.results import stored_config
from tests.release.sweeps import OWN_FILL
from tests.sweep_jax.toy import TOY, ToyConfig

VERSION_1 = Path(__file__).parent / "v1"
SWEEPS = {
    "fl-sweep": (FL, FLConfig(dataset="fl.npz", width=4, clients=4, antennas=2, rounds=4, eval_every=2)),
    "crews-sweep": (CREWS, CrewsConfig(dataset="crews.npz", batch_size=8, condition="loss", rounds=12, eval_every=6)),
}


@pytest.fixture(params=SWEEPS)
def folder(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(VERSION_1, tmp_path / "v1"))
    return Path(request.param)


def test_a_finished_run_opens_whole(folder):
    base = SWEEPS[folder.name][1]
    results, stored = load_results(folder), xr.load_dataset(folder / "results.nc")
    row = pd.read_csv(folder / "runs.csv").iloc[0]
    for name, curves in stored.data_vars.items():
        np.testing.assert_array_equal(results[name], curves)
    assert results["train_loss"].values[0, -1] == pytest.approx(row["train_loss"])
    config = load_config(folder, row["run_id"], type(base))
    assert (config.dataset, config.rounds, config.seed) == (base.dataset, base.rounds, 0)
    with np.load(folder / "checkpoints" / f"{row['run_id']}.npz") as arrays:
        assert len(jax.tree.leaves(load_model(folder, row["run_id"]))) == len(arrays) - 1  # but the format version


def test_a_checkpoint_goes_on_to_the_result_that_its_release_got(folder):
    algorithm, base = SWEEPS[folder.name]
    (in_flight,) = checkpoint.find(folder / "checkpoints" / "in_flight")
    results = sweep(algorithm, grid(base, seed=[0, 1]), out=folder)
    assert results["run_id"].values.tolist() == [*pd.read_csv(VERSION_1 / folder / "runs.csv")["run_id"], in_flight]
    expected = json.loads(Path("train_loss.json").read_text())[folder.name]
    np.testing.assert_allclose(results["train_loss"], expected, rtol=2e-3)


def test_a_run_of_the_form_fused_opens_as_lean():
    (run, *_) = json.loads((VERSION_1 / "crews-sweep/manifest.json").read_text())["runs"]
    assert stored_config(CrewsConfig, run["settings"] | {"form": "fused"}, {}).form == "lean"


def test_a_newer_format_is_refused_by_name(folder):
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 2}))
    with pytest.raises(InputError, match=r"manifest\.json has format_version 2"):
        load_results(folder)


@pytest.mark.parametrize(
    ("name", "algorithm", "configs", "column"),
    [("own-fill", FL, OWN_FILL, "fill"), ("own-algorithm", TOY, [ToyConfig()], "code")],
    ids=["fill", "algorithm"],
)
def test_runs_of_a_users_own_code_are_kept_beside_those_under_its_new_id(tmp_path, name, algorithm, configs, column):
    """That release did not record what the code computed, so its runs cannot stand for today's code."""
    folder = shutil.copytree(VERSION_1 / name, tmp_path / name)
    old = load_results(folder)
    sweep(algorithm, configs, out=folder)
    both = load_results(folder)
    assert both["run_id"].values[:-1].tolist() == old["run_id"].values.tolist()
    assert len(set(both[column].values)) == both.sizes["run"] == len(configs) + 1
    np.testing.assert_array_equal(both["train_loss"][:-1], old["train_loss"])
    np.testing.assert_allclose(both["train_loss"][-1], old["train_loss"][-1], rtol=1e-4)
    assert load_model(folder, old["run_id"].values[-1]) and load_config(
        folder, old["run_id"].values[-1], algorithm.config
    )
