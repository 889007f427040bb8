"""fl_jax through the sweep engine."""

import dataclasses
import re
import subprocess
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from fl_jax import FL, FLConfig, make_dataset, training
from sweep_jax import InputError, grid, sweep
from sweep_jax.algorithm import built_in
from sweep_jax.engine import segment
from sweep_jax.engine.devices import tree_bytes

pytestmark = pytest.mark.usefixtures("quick_compiles")

_generator = np.random.default_rng(0)
LABEL = np.arange(120) % 3
DATA = make_dataset(_generator.normal(size=(120, 6)) + 3 * np.eye(6)[LABEL], LABEL)
IMAGES = make_dataset(_generator.normal(size=(120, 8, 8, 1)) + LABEL[:, None, None, None], LABEL)
BASE = FLConfig(clients=6, antennas=4, width=8, rounds=9, eval_every=4)  # 83 parameters, so 42 symbols
TRACES = []


def counted_step(*arguments):
    TRACES.append(1)
    return FL.step(*arguments)


COUNTED = built_in(dataclasses.replace(FL, step=counted_step))


def prepared(data, **settings):
    config = FL.complete(dataclasses.replace(BASE, **settings), data)
    FL.check(config, data)
    return config, jax.eval_shape(FL.init, config, data, jax.random.key(0))


def test_a_run_is_the_same_alone_in_a_sweep_and_in_any_chunk_and_numbers_trace_once():
    base = dataclasses.replace(BASE, scheme="conventional")
    axes = {
        "snr_db": [0, 20],
        "pilot_overhead": [0.2, 0.5],
        "local_steps": [2, 5],
        "learning_rate": [1e6, 0.1],
        "seed": [0, 1],
    }
    runs = grid(base, **axes)
    together, chunked = (sweep(COUNTED, runs, data=DATA, chunk_size=size) for size in (1, 5))
    alone = sweep(COUNTED, runs[-1:], data=DATA)
    assert len(TRACES) == 1
    for name in ("train_loss", "test_accuracy", "slots"):
        np.testing.assert_allclose(chunked[name], together[name], rtol=1e-4)
        np.testing.assert_array_equal(alone[name][0], together[name][-1])

    np.testing.assert_array_equal(together["status"] == "diverged", together["learning_rate"] > 1)
    assert len(np.unique(together["train_loss"].dropna("run")[:, -1])) == 16  # every setting has an effect
    assert alone["test_accuracy"][0, -1] > 0.85
    assert alone["slots"][0].values.tolist() == [4 * 88, 8 * 88, 9 * 88]  # 11 blocks of 8 slots carry 42 symbols
    np.testing.assert_allclose(
        [alone["round_cost"][0, 0], alone["cost"][0, -1], alone["realised_overhead"][0, 0]],
        [88 / 42, 88 / 42, 0.5],
        rtol=1e-6,
    )


def test_the_wide_layout_equals_the_serial_one():
    """With the CNN, epochs over unequal shares, and a pool whose pilot period changes from round to round."""
    settings = {"model": "cnn", "local_epochs": 1, "batch_size": 8, "dynamic_pool": 5, "coherence_slots": [(9, 20, 50)]}
    client = np.minimum(np.arange(120) // 5, 7)
    data = make_dataset(_generator.normal(size=(120, 8, 8)), LABEL, client=client)
    results = sweep(FL, grid(BASE, **settings, rounds=3, eval_every=1, layout=["serial", "wide"]), data=data)
    assert results["partition"][0] == "given" and len(np.unique(results["realised_overhead"])) > 1
    for name in ("train_loss", "test_accuracy", "realised_overhead"):
        np.testing.assert_allclose(results[name][0], results[name][1], rtol=1e-5)


class OwnMLP(nn.Module):
    """Its samples also go round the wide layer, whose kernel is not the first of the parameters."""

    drops_inputs: bool = False

    @nn.compact
    def __call__(self, x, train):
        wide = nn.Dense(16, name="wide")(nn.Dropout(0.2, deterministic=not (train and self.drops_inputs))(jnp.tanh(x)))
        return nn.Dense(3, name="head")(nn.Dropout(0.2, deterministic=not train)(nn.relu(wide))) + x[:, :3]


@pytest.mark.parametrize(("model", "has_gram"), [("mlp", True), (OwnMLP(), True), (OwnMLP(drops_inputs=True), False)])
def test_the_gram_form_equals_plain_sgd_when_devices_take_unequal_steps(model, has_gram):
    """The shares give 2, 4 and 14 steps, so blocks of five are left part full."""
    client = np.repeat([0, 1, 2], [6, 16, 98])
    data = make_dataset(_generator.normal(size=(120, 6)), LABEL, client=client, test=np.arange(120) >= 75)
    records = []
    for changes in ({"layout": "wide", "form": "lean"}, {"layout": "serial", "form": "plain"}):
        config, _ = prepared(data, model=model, clients=3, local_epochs=2, batch_size=8, **changes)
        arguments = config, data, FL.init(config, data, jax.random.key(0)), jax.random.key(1), 0
        step = jax.jit(training.advance).trace(*arguments)
        assert ("40,40]" in str(step.jaxpr)) == (has_gram and config.form == "lean")  # of five batches
        records.append(step.lower().compile()(*arguments))
    jax.tree.map(lambda lean, plain: np.testing.assert_allclose(lean, plain, rtol=1e-4, atol=1e-6), *records)


def lowered_for_accelerators(size, per_seed=1, **settings):
    config = prepared(IMAGES, layout="wide", **settings)[0]
    configs = segment.stack_configs([config] * size)
    sums = jax.tree.map(lambda pair: np.zeros((size, *pair.shape), pair.dtype), segment.facts(FL, config, IMAGES).sums)
    start, advance = segment.programs(FL)
    arguments = (configs, IMAGES, start.eval_shape(configs, IMAGES), sums, 0, 3)
    unchecked = [jax.export.DisabledSafetyCheck.custom_call("LayoutConstraint")] * (settings.get("form") == "product")
    export = jax.export.export(advance, platforms=("cuda", "tpu"), disabled_checks=unchecked)
    return export(*arguments, per_seed=per_seed).mlir_module()


def test_the_runs_of_a_seed_draw_their_noise_once():
    """Threefry's rotations show the shape of a draw: 6 devices by 274 symbols, for each run or for each seed."""
    rotated = r"shift_left .*tensor<([\dx]+)x6x274xui32>"
    assert set(re.findall(rotated, lowered_for_accelerators(15))) == {"15"}
    assert set(re.findall(rotated, lowered_for_accelerators(15, per_seed=5))) == {"3"}


@pytest.mark.parametrize("settings", [{"model": "cnn"}, {"model": "cnn", "form": "product"}, {"model": "mlp"}], ids=str)
def test_highest_precision_reaches_every_product(settings):
    text = lowered_for_accelerators(2, precision="highest", **settings)
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
    assert len(products) > 5 and all("HIGHEST" in product for product in products)


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "cnn", "channel": "symbol", "precision": "bfloat16"},
        {"model": "resnet18", "width": 2, "send": "difference"},
    ],
)
def test_a_chunk_of_runs_lowers_for_gpus_and_tpus(settings):
    text = lowered_for_accelerators(2, **settings)
    assert "stablehlo.convolution" in text and ("bf16" in text) == ("precision" in settings)


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({}, 3),
        ({"dynamic_pool": 5}, 5),
        ({"fill": "zero"}, 0),
        ({"scheme": "ideal"}, 0),
        ({"scheme": "conventional"}, 0),
        ({"scheme": "truncated"}, 6),
        ({"channel": "symbol"}, 6),
        ({"antennas": 1}, 6),
        ({"fill": "combine"}, 6),
        ({"send": "difference"}, 9),
    ],
    ids=str,
)
def test_only_devices_that_need_it_keep_a_model(settings, rows):
    assert tree_bytes(prepared(DATA, **settings)[1].state.memory) == rows * 83 * 4


def test_the_papers_cifar_setting_is_small_and_a_setting_that_cannot_fit_is_refused():
    settings = {"model": "resnet18", "width": 64, "clients": 40, "dynamic_fraction": 0.4}
    config, run = prepared(IMAGES, **settings)
    assert tree_bytes(run) < 2**30
    with pytest.raises(InputError, match="--memory_gib"):
        sweep(FL, [config], data=IMAGES, memory_gib=0.5)


def test_airtime_is_exact_past_32_bits():
    spent = {"slots_high": 300.0, "slots": 1.0, "uplink_slots": 0.0, "joules": 0.0}
    config = dataclasses.replace(prepared(DATA)[0], rounds=1)
    curves = training.finish(config, DATA, {name: np.array([value]) for name, value in spent.items()})
    assert curves["slots"] == [300 * 2**24 + 1]


class WithCounter(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        self.variable("counts", "calls", lambda: 0)
        return nn.Dense(3)(x)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pilot_overhead": 0.95}, "--pilot_overhead=0.95 leaves no data slots"),
        ({"pilot_overhead": 1e-9}, "--pilot_overhead=1e-09"),
        ({"coherence_slots": (4, 50)}, "--coherence_slots=4 leaves no data slots"),
        ({"snr_db": -20, "preset": "paper"}, "--snr_db=-20 .* --allocation=optimal"),
        ({"dynamic_fraction": 1.5}, "--dynamic_fraction"),
        ({"scheme": "prodcut"}, "--scheme.*did you mean product"),
        ({"clients": 97}, "--clients=97.* 96 training samples"),
        ({"clients": 50, "partition": "shards"}, "--shards_per_client"),
        ({"partition": "given"}, "--partition=given"),
        ({"dynamic_pool": 2}, "--dynamic_pool=2"),
        ({"local_steps": 5, "local_epochs": 1}, "--local_steps and --local_epochs"),
        ({"model": "cnn"}, "--model=cnn needs images"),
        ({"model": WithCounter()}, "--model=WithCounter has variables that are not real numbers"),
        ({"model": lambda: 3}, "--model=<lambda>: it gives a int, where a Flax module"),
        ({"model": nn.Dense(7)}, r"--model=Dense gives \(2, 7\)"),
        ({"fill": lambda heard, previous: 0.0}, "--fill"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_impossible_settings_are_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        sweep(FL, [dataclasses.replace(BASE, **settings)], data=DATA)


def test_the_command_trains_through_the_symbol_channel_in_bfloat16(tmp_path):
    flags = [
        "--channel=symbol",
        "--precision=bfloat16",
        "--clients=6",
        "--rounds=20",
        "--width=16",
        f"--out={tmp_path}",
    ]
    subprocess.run([sys.executable, "-m", "fl_jax.commands.sweep", *flags], check=True, capture_output=True)
    (row,) = pd.read_csv(tmp_path / "runs.csv").itertuples()
    assert (row.status, row.model, row.pilot_gain, row.slots) == ("ok", "mlp", "physical", 20 * 605)
    assert row.test_accuracy > 0.75
    assert "against downlink slots" in (tmp_path / "report.html").read_text()
