"""Runs that end at a target or diverge, and runs that are watched before they end."""

import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sweep_jax import InputError, grid, load_results, paper, sweep
from sweep_jax.commands import report, terminal
from sweep_jax.commands.leaders import Leaders
from sweep_jax.reports import comparisons, summary
from tests.sweep_jax.toy import TOY, ToyConfig, step

QUIET = dataclasses.replace(TOY, report=lambda *_: None)
EXACT = ToyConfig(noisy=False, rounds=40, eval_every=1)


def accuracy(rate, rounds):
    return 1 / (1 + (1 - rate) ** (2 * rounds))


@pytest.mark.parametrize("options", [{"chunk_size": 1}, {"chunk_size": 4}])
def test_a_run_stops_where_the_closed_form_meets_its_target(options):
    rates = [0.01, 0.1, 0.3, 1e30]
    results = sweep(QUIET, grid(EXACT, target_accuracy=0.9, learning_rate=rates), **options)
    needed = [np.ceil(np.log(1 / 9) / (2 * np.log(1 - rate))) for rate in rates[1:3]]
    assert results["status"].values.tolist() == ["ok", "stopped", "stopped", "diverged"]
    np.testing.assert_array_equal(results["rounds_to_target"], [np.nan, *needed, np.nan])
    np.testing.assert_array_equal(results["slots_to_target"], 10 * results["rounds_to_target"])
    assert results["test_accuracy"].count("round").values[:3].tolist() == [40, *needed]
    assert results["test_accuracy"].sel(round=40).values[0] == pytest.approx(accuracy(0.01, 40))


@pytest.mark.parametrize(
    ("settings", "most"), [({"learning_rate": 1e30, "eval_every": 1000}, 3), ({"target_accuracy": 0.9}, 11)]
)
def test_an_ended_run_takes_no_more_steps(settings, most):
    taken = []

    def counted(config, data, state, key, t):
        jax.debug.callback(taken.append, t)
        return step(config, data, state, key, t)

    sweep(
        dataclasses.replace(QUIET, step=counted), [dataclasses.replace(EXACT, rounds=1000, layout="serial", **settings)]
    )
    jax.effects_barrier()
    assert 0 < max(taken) < most


def test_a_higher_target_goes_on_from_the_stop(tmp_path):
    sweep(QUIET, grid(EXACT, target_accuracy=0.9), out=tmp_path)
    further = sweep(QUIET, grid(EXACT, target_accuracy=0.99), out=tmp_path)
    assert further["rounds_to_target"].item() == np.ceil(np.log(1 / 99) / (2 * np.log(0.9)))
    assert sweep(QUIET, grid(EXACT, target_accuracy=0.7), out=tmp_path)["rounds_to_target"].item() == 5


def test_a_target_needs_a_test_accuracy():
    with pytest.raises(InputError, match=r"--target_accuracy=0\.9: these runs have no test_accuracy"):
        sweep(dataclasses.replace(QUIET, evaluate=lambda *_: {"error": 0.0}), grid(EXACT, target_accuracy=0.9))


def test_no_mean_rests_on_the_runs_that_happened_to_finish_or_to_arrive():
    base = dataclasses.replace(EXACT, noisy=True, noise=1.0, target_accuracy=0.9, width=1, rounds=12)
    results = sweep(QUIET, grid(base, learning_rate=[0.001, 0.1, 0.5], seed=range(8)))
    needed = results["rounds_to_target"].values.reshape(3, 8)
    reached = np.isfinite(needed).sum(axis=1)
    assert reached[0] == 0 < reached[1] < 8 == reached[2]

    spent = summary.spent_to_target(results)
    assert spent["reached"].tolist() == list(reached) and spent["never"].tolist() == list(8 - reached)
    np.testing.assert_array_equal(spent["rounds"], [np.nan, np.nan, needed[2].mean()])
    assert summary.summarise(results)["test_accuracy"].notna().tolist() == [True, False, False]
    by_rate = paper.compare(results, "learning_rate")
    assert by_rate.data["mean"].notna().tolist() == [True, False, False]
    assert by_rate.omissions() == ["No mean is given where a run was cut short."]
    curves = paper.compare(results, "round").data
    assert curves.groupby("learning_rate")["round"].max().tolist() == [12, *np.nanmin(needed[1:], axis=1)]
    assert comparisons.paired_differences(results, "test_accuracy", "learning_rate", 0.001)["difference"].isna().all()


def test_the_commands_give_what_was_spent_to_the_target(toy, command, tmp_path):
    flags = ["--nonoisy", "--rounds=40", "--eval_every=1", "--target_accuracy=0.9", "--seed=0,1", "--out=out"]
    status, said = toy(*flags, "--learning_rate=0.01,0.1")
    rows = [line.split() for line in said.splitlines()]
    assert status == 0 and ["0.1", "2", "0", "11", "110"] in rows and ["0.01", "0", "2", "-", "-"] in rows
    assert command(report, "out", "--metric=rounds_to_target", "--out=paper")[0] == 0
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "paper/figures/main.csv")["mean"], [np.nan, 11])


def test_unfinished_runs_show_only_when_asked_for_and_are_marked(command, tmp_path):
    sweep(QUIET, grid(EXACT, learning_rate=[0.1, 0.3], seed=range(2)), out=tmp_path / "out", until=0.25)
    assert load_results(tmp_path / "out").sizes["run"] == 0
    so_far = load_results(tmp_path / "out", unfinished=True)
    assert set(so_far["status"].values) == {"unfinished"} and summary.summarise(so_far)["test_accuracy"].isna().all()
    latest = summary.so_far(so_far, "test_accuracy")
    assert latest[["round", "unfinished"]].to_numpy().tolist() == [[10, 2]] * 2
    np.testing.assert_allclose(latest["test_accuracy"], accuracy(np.array([0.1, 0.3]), 10), 1e-6)

    status, said = command(report, "out")
    assert status == 2 and "--unfinished" in said
    status, said = command(report, "out", "--unfinished", "--out=paper")
    assert status == 0 and "4 of the 4 runs have not finished" in said
    assert "Unfinished: 4." in (tmp_path / "paper/report.html").read_text()


def test_the_leaders_go_by_validation_and_end_a_logs_line(capsys):
    leaders = Leaders(["learning_rate", "seed"])
    configs = grid(EXACT, rounds=12, validation_fraction=0.2, learning_rate=[1e30, 0.5, 0.05], seed=range(2))
    sweep(QUIET, configs, watchers=[leaders])
    first, second = leaders.rows()
    assert (first["learning_rate"], first["round"], first["runs"], second["learning_rate"]) == (
        "0.05",
        "12",
        "2",
        "0.5",
    )
    assert float(first["test_accuracy"]) == pytest.approx(accuracy(0.05, 12), abs=1e-4)
    with terminal.progress_bar(leaders.rows) as update:
        update("training", 1, 2)
    assert "training: 50%; leading: learning_rate=0.05, round=12, runs=2, validation_acc" in capsys.readouterr().err


def test_tensorboard_reads_each_point_once_after_a_pause(tmp_path):
    configs = grid(EXACT, eval_every=10, learning_rate=[0.01, 0.03])
    for until in (0.5, None):
        sweep(QUIET, configs, out=tmp_path, tensorboard=True, until=until)
    assert len(list((tmp_path / "tensorboard").iterdir())) == 2
    (folder,) = (tmp_path / "tensorboard").glob("learning_rate=0.03-*")
    points = EventAccumulator(str(folder)).Reload().Scalars("test_accuracy")
    assert [point.step for point in points] == [10, 20, 30, 40]
    np.testing.assert_allclose([point.value for point in points], accuracy(0.03, np.arange(10, 41, 10)), 1e-5)


def test_the_rounds_to_a_target_stand_beside_swept_rounds():
    results = sweep(QUIET, grid(EXACT, target_accuracy=0.9, rounds=[5, 40]))
    table = summary.readable(summary.spent_to_target(results))
    assert table[["rounds", "reached"]].values.tolist() == [["5", "0"], ["40", "1"]]
    assert table["rounds_to_target"][1] == "11"
