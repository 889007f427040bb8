"""More rounds in the same folder."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

from crews_jax import CREWS, CrewsConfig
from fl_jax import FL, FLConfig
from sweep_jax import ResultWarning, Sum, grid, load_model, load_results, sweep
from sweep_jax.engine.groups import Group
from sweep_jax.reports import summary
from sweep_jax.store.folder import ResultFolder
from tests.sweep_jax.toy import TOY, ToyConfig, init, step

pytestmark = pytest.mark.usefixtures("quick_module")


def unreported(algorithm, **changes):
    return dataclasses.replace(algorithm, report=lambda *_: None, **changes)


QUIET = unreported(TOY)


def without_a_start(patch):
    """A run that began again at round 0 would call the start."""
    programs = Group.programs

    def startless(group, shape, device, pool=None):
        return programs(group, shape, device, pool) if pool else programs(group, shape, device)._replace(start=None)

    patch.setattr(Group, "programs", startless)


def assert_extends_to_the_bit(algorithm, base, lengths, tmp_path, monkeypatch, **options):
    def train(rounds, out):
        return sweep(algorithm, grid(base, rounds=rounds, seed=range(2)), out=tmp_path / out, **options)

    unbroken = train(lengths[-1], "unbroken")
    train(lengths[0], "extended")
    without_a_start(monkeypatch)
    for rounds in lengths[1:]:
        extended = train(rounds, "extended")
    xr.testing.assert_identical(extended, unbroken)
    xr.testing.assert_equal(load_results(tmp_path / "extended"), load_results(tmp_path / "unbroken"))
    for run_id in unbroken["run_id"].values:
        jax.tree.map(
            np.testing.assert_array_equal, *(load_model(tmp_path / out, run_id) for out in ("extended", "unbroken"))
        )
    assert len(list(ResultFolder(tmp_path / "extended").kept.iterdir())) == 2


@pytest.mark.parametrize(
    ("algorithm", "base"),
    [
        (FL, FLConfig(clients=4, eval_every=2, local_steps=2, uplink="analog", client="scaffold")),
        (CREWS, CrewsConfig(condition="loss", eval_every=2, schedule="constant")),
    ],
    ids=["fl", "crews"],
)
def test_an_extended_run_of_either_paper_is_the_unbroken_one(algorithm, base, tmp_path, monkeypatch):
    assert_extends_to_the_bit(unreported(algorithm), base, [3, 4, 9], tmp_path, monkeypatch)


@pytest.mark.parametrize("chunk_size", [1, 2])
def test_sums_keys_and_half_floats_go_on_from_ends_between_evaluations(tmp_path, monkeypatch, chunk_size):
    def own_init(config, data, key):
        return init(config, data, key) | {"key": key, "half": jnp.zeros((), jnp.bfloat16)}

    def own_step(config, data, state, key, t):
        key, drawn = jax.random.split(state["key"])
        state, metrics = step(config, data, state | {"key": key, "half": state["half"] + 1}, drawn, t)
        return state, metrics | {"spent": Sum(state["half"].astype(float))}

    algorithm = unreported(TOY, init=own_init, step=own_step)
    assert_extends_to_the_bit(algorithm, ToyConfig(), [2, 3, 10, 13, 21], tmp_path, monkeypatch, chunk_size=chunk_size)
    assert load_results(tmp_path / "extended")["spent"].sel(round=21).values.tolist() == [21 * 22 / 2] * 2


def test_a_run_that_depends_on_its_length_trains_anew_and_replaces_the_short_one(tmp_path):
    def decaying(config, data, state, key, t):
        rate = config.learning_rate * (1 - t / config.rounds)
        return step(dataclasses.replace(config, learning_rate=rate), data, state, key, t)

    algorithm = unreported(TOY, step=decaying)
    sweep(algorithm, [ToyConfig(rounds=10)], out=tmp_path)
    with pytest.warns(ResultWarning, match="start again from round 0 .* depends on --rounds"):
        longer = sweep(algorithm, [ToyConfig(rounds=20)], out=tmp_path)
    xr.testing.assert_equal(longer["test_accuracy"], sweep(algorithm, [ToyConfig(rounds=20)])["test_accuracy"])
    both = load_results(tmp_path)
    table, axes = summary.distinct_runs(both)
    assert (both["rounds"].values.tolist(), table["rounds"].tolist(), axes) == ([10, 20], [20], [])
    assert not ResultFolder(tmp_path).kept.exists()


def test_lengths_that_one_sweep_asks_for_stay_an_axis(tmp_path):
    sweep(QUIET, [ToyConfig(rounds=10)], out=tmp_path)
    sweep(QUIET, grid(ToyConfig(), rounds=[10, 20]), out=tmp_path)
    assert summary.distinct_runs(load_results(tmp_path))[1] == ["rounds"]


def test_what_is_kept_stays_within_its_room_and_its_loss_costs_only_time(tmp_path):
    def configs(rounds):
        return grid(ToyConfig(width=10_000, rounds=rounds), seed=range(4))

    sweep(QUIET, configs(10), out=tmp_path, keep_gib=100_000 / 2**30)
    first, _ = ResultFolder(tmp_path).kept.iterdir()
    first.write_bytes(first.read_bytes()[:99])
    with pytest.warns(ResultWarning, match=r"start again from round 0 \(3 of them\), .* not kept"):
        longer = sweep(QUIET, configs(20), out=tmp_path)
    xr.testing.assert_equal(longer["test_accuracy"], sweep(QUIET, configs(20))["test_accuracy"])
