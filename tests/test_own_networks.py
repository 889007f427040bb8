"""A user's plain Flax network goes through the sweeps in the tuned form, and learns what it does as written."""

import flax.linen as nn
import jax
import numpy as np
import pytest

from benchmarks import plain_models
from crews_jax import CREWS, CrewsConfig, make_views
from fl_jax import FL, FLConfig, make_dataset
from fl_jax.data.sources import load_dataset
from sweep_jax import faster, grid, sweep
from sweep_jax.engine import compiler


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


def assert_the_forms_agree(results, convolves):
    assert sorted(convolves) == [False, True]
    tuned, plain = results["train_loss"].values
    assert plain[-1] < plain[0]
    np.testing.assert_allclose(tuned, plain, rtol=2e-3)
    np.testing.assert_allclose(*results["test_accuracy"].values, atol=0.021)


def test_small_on_mnist(shared_data, convolves):
    x, label = load_dataset(FLConfig(dataset="mnist", data_dir=str(shared_data / "mnist"))).train
    data = make_dataset(x[:500], label[:500], test=np.arange(500) >= 450)
    base = FLConfig(model=plain_models.Small, clients=2, local_steps=3, rounds=2, eval_every=1, layout="serial")
    assert_the_forms_agree(sweep(FL, grid(base, form=["auto", "plain"]), data=data), convolves)


def test_encoder_on_widar_views(shared_data, convolves):
    with np.load(shared_data / "widar3_views/views.npz") as arrays:
        data = make_views(arrays["x"][::20, :3], arrays["label"][::20], test_fraction=0.1)
    base = CrewsConfig(encoder=plain_models.Encoder, batch_size=16, rounds=12, eval_every=6, layout="serial")
    assert_the_forms_agree(sweep(CREWS, grid(base, form=["auto", "plain"]), data=data), convolves)


def test_only_a_network_that_mixes_rows_takes_the_older_emitters():
    def emitters(module, shape):
        x = np.zeros(shape, "f4")
        variables = jax.eval_shape(module.init, jax.random.key(0), x)
        return compiler.emitters_by_program(jax.jit(faster(module.apply, "product")).lower(variables, x).as_text())

    assert emitters(plain_models.Small(), (2, 16, 16, 1)) is False and emitters(nn.Dense(3), (2, 5)) is None
