import re

import numpy as np
import pandas as pd
import pytest

from sweep_jax import InputError, grid, load_results, sweep
from sweep_jax.commands.search import parse_space
from sweep_jax.reports import summary
from sweep_jax.search.trials import Range, search
from sweep_jax.store.folder import ResultFolder
from tests.sweep_jax.toy import TOY, ToyConfig

BASES = grid(ToyConfig(noisy=False, validation_fraction=0.2), seed=range(2))


def train(configs):
    return sweep(TOY, configs)


def test_the_search_finds_the_validation_optimum_and_not_the_test_one():
    trials = search(train, BASES, {"learning_rate": Range(1e-3, 1, log=True)}, trials=24, batch=4, seed=0)
    assert len(trials) == 24
    # Validation is best where (1 - rate)^12 = 1/2, and the test score at rate 1.
    assert trials[0].setting["learning_rate"] == pytest.approx(1 - 0.5 ** (1 / 12), rel=0.3)


def test_a_trial_that_diverges_comes_last():
    trials = search(train, BASES, {"learning_rate": [1e30, 0.1], "rounds": Range(5, 9)}, trials=8, batch=8, seed=0)
    assert [np.isnan(trial.score) for trial in trials] == [trial.setting["learning_rate"] > 1 for trial in trials]
    assert np.isfinite(trials[0].score)
    assert np.isnan(trials[-1].score)


def test_ranges_and_lists_are_read_from_flags():
    space = parse_space(ToyConfig, ["learning_rate=1e-3..0.1:LOG", "rounds=5..9", "method=Plain, halved"])
    assert space == {"learning_rate": (1e-3, 0.1, True), "rounds": (5, 9, False), "method": ["plain", "halved"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rate=0..1", "rate is not a setting"),
        ("learning_rate", "NAME=LOW..HIGH"),
        ("learning_rate=a..b", "a range is"),
        ("learning_rate=0..1", "must be above 0"),
        ("learning_rate=2..1", "must rise"),
        ("rounds=1.5..9", "whole number"),
        ("seed=0..9", "seed cannot be searched"),
        ("noise=0..1", "noise has no effect"),
    ],
)
def test_a_bad_range_is_refused_before_training(text, message):
    with pytest.raises(InputError, match=message):
        search(pytest.fail, BASES, parse_space(ToyConfig, [text]), trials=4, batch=4, seed=0)


def test_a_search_needs_a_validation_split():
    with pytest.raises(InputError, match="--validation_fraction"):
        search(pytest.fail, [ToyConfig()], {"noise": Range(0, 1)}, trials=4, batch=4, seed=0)


def test_a_search_goes_on_in_its_folder_and_ends_with_a_flagfile(toy, tmp_path):
    flags = ["--search=learning_rate=1e-3..1:log", "--seed=0,1", "--out=out"]
    assert toy(*flags, "--search_trials=12")[0] == 0
    first = (tmp_path / "out/best.flags").read_text()
    status, said = toy(*flags, "--search_trials=20")
    assert status == 0, said
    assert 2 * 12 < load_results(tmp_path / "out").sizes["run"] <= 2 * 20  # the first twelve trials were not drawn anew
    assert (tmp_path / "out/best.flags").read_text() == first

    flagfile = re.search(r"--flagfile=\S+", said)[0]
    assert toy(flagfile, "--validation_fraction=0.2", "--out=best")[0] == 0
    score = pd.read_csv(tmp_path / "best/runs.csv")["validation_accuracy"].mean()
    searched = pd.read_csv(tmp_path / "out/runs.csv").groupby("learning_rate")["validation_accuracy"].mean()
    assert score == pytest.approx(searched.max())


def pruned_search(out, calls, trials, fail_at=None):
    def train(configs, until):
        if len(calls) == fail_at:
            raise KeyboardInterrupt
        calls.append((until, len(configs)))
        return sweep(TOY, configs, out=out, until=until)

    bases = [ToyConfig(noisy=False, validation_fraction=0.2, rounds=32, eval_every=2)]
    return search(train, bases, {"learning_rate": Range(1e-4, 0.02, log=True)}, trials, 4, 0, ResultFolder(out).prune)


def test_pruning_trains_the_best_quarter_on_in_full_batches_and_goes_on_after_a_stop(tmp_path):
    calls = []
    trials = pruned_search(tmp_path / "whole", calls, trials=16)
    assert calls == [*[(1 / 16, 4)] * 4, (1 / 4, 4), (1, 1)]
    assert [trial.pruned_at for trial in trials] == [None, *[8] * 3, *[2] * 12]
    rates = [trial.setting["learning_rate"] for trial in trials]
    assert rates == sorted(rates, reverse=True)  # in this range, a larger step is better at every round
    assert trials[0].score == pytest.approx(1 / (1 + ((1 - rates[0]) ** 32 - 0.5) ** 2))
    results = load_results(tmp_path / "whole")
    assert sorted(results["status"].values) == ["ok", *["pruned"] * 15]
    assert summary.summarise(results)["validation_accuracy"].count() == 1
    assert not ResultFolder(tmp_path / "whole").in_flight.exists()

    with pytest.raises(KeyboardInterrupt):
        pruned_search(tmp_path / "broken", [], trials=16, fail_at=5)
    assert pruned_search(tmp_path / "broken", [], trials=16) == trials


def test_a_pruned_trial_has_no_final_score_in_the_commands_table(toy, tmp_path):
    flags = ["--search=learning_rate=1e-3..1:log", "--prune", "--rounds=32", "--search_trials=20", "--out=out"]
    status, said = toy(*flags)
    assert status == 0, said
    table = pd.read_csv(tmp_path / "out/best-trials.csv")
    is_pruned = table["verdict"].str.startswith("pruned at round")
    assert f"20 trials ({is_pruned.sum()} pruned)" in said and is_pruned.sum() > 15 and not is_pruned[0]
    assert table["validation_accuracy"].isna().equals(is_pruned)
    assert "Lower --eval_every=32" in toy(*flags, "--eval_every=32")[1]
    assert "does not go with --search" in toy(*flags, "--target_accuracy=0.9")[1]
