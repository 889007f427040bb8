import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from sweep_jax.search import sampler

SPACE = {
    "rate": FloatDistribution(1e-5, 1, log=True),
    "steps": IntDistribution(1, 10),
    "kind": CategoricalDistribution("abc"),
}


def hill(rate, steps, kind):
    """At most 0, at rate 0.01, 7 steps and the kind b."""
    return -(np.log10(rate / 0.01) ** 2) - 0.1 * (steps - 7) ** 2 - (kind != "b")


def in_batches(objective, space, trials):
    study = optuna.create_study(direction="maximize", sampler=sampler.Sampler(0, random_trials=8))
    for _ in range(trials // 4):
        for trial in [study.ask(space) for _ in range(4)]:
            study.tell(trial, objective(**trial.params))
    return study


def test_it_finds_a_known_optimum_over_a_log_range_whole_numbers_and_choices():
    assert in_batches(hill, SPACE, 40).best_params == {"rate": pytest.approx(0.01, rel=0.5), "steps": 7, "kind": "b"}


def test_it_repeats_no_trial_while_others_are_left():
    study = in_batches(lambda steps: steps, {"steps": IntDistribution(1, 20)}, 16)
    steps = [trial.params["steps"] for trial in study.trials]
    assert len(set(steps[8:]) - set(steps[:8])) == 8


def test_equal_scores_and_a_long_search_are_no_trouble(monkeypatch):
    monkeypatch.setattr(sampler, "MAX_MODELLED_TRIALS", 8)
    trials = in_batches(lambda **_: 0, SPACE, 16).trials
    assert len({trial.params["rate"] for trial in trials}) == 16
