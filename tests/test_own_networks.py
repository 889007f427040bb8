"""A user's plain Flax network goes through the sweeps in the tuned form, and learns what it does as written."""

import numpy as np
import pytest

from benchmarks import plain_models
from crews_jax import CREWS, CrewsConfig, load_run, score_subsets
from fl_jax import FL, FLConfig
from sweep_jax import grid, sweep
from sweep_jax.engine import compiler

pytestmark = pytest.mark.usefixtures("quick_module")


@pytest.fixture
def convolves(monkeypatch):
    """For each program with a loop that the engine compiles, whether it holds a convolution of XLA's own."""
    found, compile_with = [], compiler.compile_with

    def recording(lowered, *options):
        if "@jit_advance" in (text := lowered.as_text()):
            found.append("stablehlo.convolution" in text)
        return compile_with(lowered, *options)

    monkeypatch.setattr(compiler, "compile_with", recording)
    return found


def test_small_on_mnist(shared_data, convolves):
    data = {"dataset": "mnist", "data_dir": str(shared_data / "mnist")}
    base = FLConfig(
        **data, model=plain_models.Small, clients=4, local_steps=5, rounds=3, learning_rate=0.1, layout="serial"
    )
    tuned, plain = sweep(FL, grid(base, form=["auto", "plain"]))["test_accuracy"].values[:, -1]
    assert sorted(convolves) == [False, True]
    assert plain > 0.3 and tuned == pytest.approx(plain, abs=0.005)


def test_encoder_on_widar_views(shared_data, convolves, tmp_path):
    views = str(shared_data / "widar3_views/views.npz")
    base = CrewsConfig(dataset=views, encoder=plain_models.Encoder, rounds=30, eval_every=30, layout="serial")
    results = sweep(CREWS, grid(base, form=["auto", "plain"]), out=tmp_path)
    tuned, plain = results["test_accuracy"].values[:, -1]
    assert sorted(convolves) == [False, True]
    assert plain > 0.3 and tuned == pytest.approx(plain, abs=0.01)

    scores = score_subsets(load_run(tmp_path, results["run_id"].values[0], encoder=plain_models.Encoder))
    np.testing.assert_allclose(scores.accuracy[scores.members.all(axis=1)], tuned, atol=1e-3)
