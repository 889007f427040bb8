"""crews_jax through the sweep engine."""

import dataclasses
import re

import flax.linen as nn
import jax
import numpy as np
import pytest

from crews_jax import CREWS, CrewsConfig, make_views
from crews_jax.data.trace import Trace
from sweep_jax import InputError, grid, sweep
from sweep_jax.algorithm import built_in
from tests.crews_jax import tiny

pytestmark = pytest.mark.usefixtures("quick_compiles")

DATA = make_views(**tiny.arrays(3, missing=0.2))
BASE = CrewsConfig(condition="loss", rounds=64, eval_every=40, batch_size=8)
METRICS = ("train_loss", "test_accuracy", "empty_rate")
TRACES = []


def counted_step(*arguments):
    TRACES.append(1)
    return CREWS.step(*arguments)


def test_a_run_is_the_same_alone_in_a_sweep_and_in_wide_chunks_and_numbers_trace_once():
    counted = built_in(dataclasses.replace(CREWS, step=counted_step))
    axes = {"learning_rate": [1e6, 0.01], "drop_rate": [0.2, 0.5], "replay_weight": [0.1, 0.9], "align_every": [3, 10]}
    runs = grid(BASE, **axes, seed=[0, 1])
    together, alone = sweep(counted, runs, data=DATA), sweep(counted, runs[-1:], data=DATA)
    assert len(TRACES) == 1
    wide = sweep(CREWS, grid(BASE, **axes, seed=[0, 1], layout="wide"), data=DATA, chunk_size=12)
    for name in METRICS:
        np.testing.assert_array_equal(alone[name][0], together[name][-1])
        np.testing.assert_allclose(wide[name], together[name], rtol=1e-2)

    np.testing.assert_array_equal(together["status"] == "diverged", together["learning_rate"] > 1)
    assert len(np.unique(together["train_loss"].dropna("run")[:, -1])) == 16  # every setting has an effect
    assert alone["answered_accuracy"][0, -1] > 0.5  # chance is a third


def test_the_options_train_together_in_bfloat16_and_lower_for_gpus_and_tpus():
    options = {"identity": True, "solo_weight": 0.5, "align_layers": 2}
    config = dataclasses.replace(BASE, **options, precision="bfloat16", layout="wide", learning_rate=0.01)
    config = dataclasses.replace(config, condition="deadline", relocated_pairs=1)
    assert sweep(CREWS, [config], data=DATA)["train_loss"][0, -1] < 0.5

    def step_and_evaluate(state, seed, t):
        state, _ = CREWS.step(config, DATA, state, jax.random.key(seed), t)
        return state, CREWS.evaluate(config, DATA, state, jax.random.key(seed))

    state = jax.eval_shape(CREWS.init, config, DATA, jax.random.key(0))
    exported = jax.export.export(jax.jit(step_and_evaluate), platforms=("cuda", "tpu"))(state, 0, 3)
    assert re.search(r"dot_general.*bf16", exported.mlir_module())
    assert {str(leaf.dtype) for leaf in exported.out_avals} == {"float32", "int32", "bool"}


class WithBatchNorm(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.BatchNorm(use_running_average=False)(x)


class SevenLogits(nn.Module):
    @nn.compact
    def __call__(self, z, present, order):
        return nn.Dense(7)(z.mean(axis=0))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "crew"}, "--method.*did you mean crews"),
        ({"drop_rate": 1.0}, "--drop_rate"),
        ({"replay_weight": 1.5}, "--replay_weight"),
        ({"align_strength": -0.1}, "--align_strength"),
        ({"presence": (0.5, 0.5)}, "--presence has 2 values.* 3 receivers"),
        ({"presence": (0, 0, 0)}, "--presence is 0"),
        ({"test_presence": (0,)}, "--test_presence is 0"),
        ({"test_presence": (0.5,), "test_drop_rate": 0.5}, "--test_presence and --test_drop_rate"),
        ({"relocated_pairs": 2}, "--relocated_pairs=2"),
        ({"condition": "deadline", "window": 0.01}, "--window=0.01"),
        ({"condition": "deadline", "link_delay": (1, 2)}, "--link_delay has 2 values"),
        ({"test_condition": "trace", "test_window": 0.1}, "--test_window=0.1"),
        ({"encoder": WithBatchNorm()}, r"--encoder=WithBatchNorm: it keeps mutable state \(batch_stats\)"),
        ({"encoder": lambda: 3}, "--encoder.*a Flax module is needed"),
        ({"aggregator": SevenLogits()}, "--aggregator"),
        ({"condition": lambda config, data, key, t: np.ones(1, bool)}, "--condition"),
        ({"loss": lambda logits, label: logits.mean()}, "--loss"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_impossible_settings_are_refused_by_name(settings, message):
    data = dataclasses.replace(DATA, trace=Trace(np.full((2, 3), 0.3), np.zeros((2, 3))))
    with pytest.raises(InputError, match=message):
        sweep(CREWS, [dataclasses.replace(BASE, **settings)], data=data)


def test_missing_data_is_refused_by_name():
    with pytest.raises(InputError, match="--trace names no file"):
        sweep(CREWS, [CrewsConfig(condition="trace")], data=DATA)
    with pytest.raises(InputError, match="make_views"):
        sweep(CREWS, [BASE], data=tiny.arrays())


@pytest.mark.parametrize(
    ("shape", "method"), [((1, 1, 1), "crews"), ((13, 7, 2), "fewsense"), ((2, 1, 3), "efficientfi")]
)
def test_any_numbers_of_receivers_frames_features_and_classes_fit(shape, method):
    data = make_views(np.random.default_rng(0).normal(size=(50, *shape)), np.arange(50) % 10)
    config = dataclasses.replace(BASE, method=method, learning_rate=0.01)

    def one_round(key):
        state, metrics = CREWS.step(config, data, CREWS.init(config, data, key), key, 0)
        return metrics["train_loss"].value, CREWS.evaluate(config, data, state, key)["test_accuracy"]

    assert [metric.shape for metric in jax.eval_shape(one_round, jax.random.key(0))] == [(), ()]


def test_the_examples_in_the_docs_run(run_examples):
    names = run_examples("parts.md#Your own encoder and arrivals in CREWS")
    results = names["results"].isel(round=-1)
    assert (results["answered_accuracy"] > 0.85).all()
    np.testing.assert_allclose(results["empty_rate"], results["drop_rate"] ** 2, atol=0.1)
    assert names["names"].tolist() == ["push", "sweep", "push", "sweep"]
    assert names["lossy"]["empty_rate"] == pytest.approx(0.7**3)


@pytest.mark.parametrize("form", ["plain", "product"])
def test_highest_precision_reaches_every_product_of_a_round(form):
    config = dataclasses.replace(BASE, precision="highest", layout="wide", form=form, learning_rate=0.01)
    state = jax.eval_shape(CREWS.init, config, DATA, key := jax.random.key(0))
    text = jax.jit(CREWS.step).lower(config, DATA, state, key, 0).as_text()
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
    assert len(products) > 10 and all("HIGHEST" in product for product in products)
