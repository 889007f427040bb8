"""A user's bound: its measurements against closed forms, the systems that it covers, rates, and the search."""

import dataclasses
import shlex
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

from examples.fedavg_bound import Decaying, Li
from examples.gradient_descent_bound import Contraction
from fl_jax import Received
from fl_jax.bounds import FLBoundConfig
from fl_jax.bounds.theory import THEORY
from fl_jax.commands import bound as fl_bound
from sweep_jax import InputError, grid, part, setting, sweep
from sweep_jax.bounds import rates, report
from sweep_jax.engine.plan import plan_runs
from sweep_jax.reports.summary import final_table
from sweep_jax.settings import effective
from tests import manual
from tests.fl_jax.bounds.test_check import QUICK

pytestmark = pytest.mark.usefixtures("quick_module")

PLAIN = FLBoundConfig(scheme="ideal", dimension=2, rounds=8, eval_every=8, repeats=2, local_steps=1, layout="wide")
EXAMPLES = Path(__file__).parents[3] / "examples"


@part
class Everything:
    factor: float = setting(1.0, "On the one term.")
    covers = {"uplink": "any", "downlink": "gaussian"}

    def measure(self, theta, objective, t):
        return {"doubled": 2 * objective(theta), "turn": t}

    def left(self, last_gap, last_gradient_sq, last_distance_sq, average_gap, mu, Gamma, G_sq, doubled, turn):
        return last_gap

    def terms(self, gap, distance_sq, uplink_bias_sq, uplink_variance, downlink_bias_sq, downlink_variance):
        return {"start": self.factor * gap}


def shifted(sent, key):
    return Received(sent.vectors + 0.3 + 0.2 * jax.random.normal(key, sent.vectors.shape[1:]), sent.weights, 1.0)


def test_each_measurement_has_its_closed_form():
    """With one curvature L = 2 and a step of 0.1, the distance of 5 shrinks by 0.8 in a round."""
    exact = dataclasses.replace(PLAIN, smoothness=2.0, condition_number=1.0, learning_rate=0.1, gradient_variance=0.0)
    noisy = dataclasses.replace(exact, downlink="gaussian", pilot_overhead=0.0, uplink=shifted, noise_power=0.5)
    runs = grid(exact, bound=Everything(), **{"bound.factor": [1, 0.01]}) + grid(noisy, bound=Everything(), repeats=500)
    table = final_table(sweep(QUICK, runs))
    run, distances = table.iloc[0], 5 * 0.8 ** np.arange(9)
    expected = {"last_distance_sq": distances[8] ** 2, "last_gap": distances[8] ** 2, "mu": 2, "distance_sq": 25}
    expected |= {"last_gradient_sq": 4 * distances[8] ** 2, "average_gap": distances[:8].mean() ** 2, "turn": 3.5}
    expected |= {"Gamma": 1 / 4, "doubled": 2 * np.mean(distances[:8] ** 2), "uplink_variance": 0}
    assert run[list(expected)].to_dict() == pytest.approx(expected) and 100 < run.G_sq < 12**2
    assert table["everything_verdict"][:2].tolist() == ["holds", "violated"]
    links = {"uplink_bias_sq": 2 * 0.3**2, "uplink_variance": 2 * 0.2**2, "downlink_variance": 0.5 / 4}
    assert table.iloc[2][list(links)].to_dict() == pytest.approx(links, rel=0.08)
    assert abs(table["downlink_bias_sq"][2]) < 4 * table["downlink_bias_sq_error"][2]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"scheme": "product"}, "--scheme=product"),
        ({"uplink": "analog"}, "--uplink=analog"),
        ({"population": 9}, "--population=9"),
        ({"client": Decaying()}, "--client=Decaying"),
        ({"schedule": "cosine"}, "--schedule=cosine"),
        ({"server_learning_rate": 2.0}, "--server_learning_rate=2.0"),
    ],
)
def test_a_bound_says_nothing_of_a_system_that_it_does_not_cover(settings, reason):
    config = effective(dataclasses.replace(PLAIN, **settings))
    assert THEORY.uncovered(config, Contraction()) == [f"does not cover {reason}"]
    assert bool(THEORY.uncovered(config, THEORY.bounds["corrected"])) == ("scheme" not in settings)


def test_fedavg_with_partial_participation_holds_and_falls_as_1_over_t():
    base = dataclasses.replace(PLAIN, bound=Li(), client=Decaying(), population=8, condition_number=1.0, repeats=200)
    runs = grid(base, start_distance=0.0, eval_every=800, rounds=[100, 200, 400, 800])
    table, axes = report.runs_and_axes(sweep(QUICK, runs))
    assert (table["li_verdict"] == "holds").all()
    (row,) = rates.rate_table(table, axes).to_dict("records")
    assert [float(row[side].split()[0]) for side in ("left side", "right side")] == pytest.approx([-1, -1], abs=0.15)


def test_an_exponent_has_the_interval_of_its_residuals():
    x, noise = 2.0 ** np.arange(5), np.random.default_rng(0).normal(size=(400, 5))
    fits = np.array([rates.exponent(x, 3 * x**-0.5 * np.exp(0.1 * each)) for each in noise])
    assert np.mean(abs(fits[:, 0] + 0.5) < fits[:, 1]) == pytest.approx(0.95, abs=0.03)


def own(**members):
    return type("Mine", (), {"left": lambda self, gap: gap, "terms": lambda self, L: {"a": L}} | members)()


@pytest.mark.parametrize(
    ("bound", "cause"),
    [
        (own(left=lambda self, regret: regret), "left asks for regret.*last_gap"),
        (own(terms=lambda self, L: L), "must each be a dict"),
        (own(terms=lambda self, L: {"a": [L, L]}), "must be one number"),
        (own(covers={"uplnk": "any"}), "uplnk, which is no setting"),
        (own(measure=lambda self, weights: {}), "measure asks for weights"),
        (own(measure=lambda self, t: {"gap": t}), "it measures gap"),
        (own(left=lambda self, gap: gap.nothing), "AttributeError"),
    ],
)
def test_a_mistake_is_named_before_training(bound, cause):
    with pytest.raises(InputError, match=cause):
        plan_runs(QUICK, [dataclasses.replace(PLAIN, bound=bound)])


def test_an_edit_of_a_bound_is_another_run():
    bounds = [own(), own(), own(terms=lambda self, L: {"a": 2 * L}), own(covers={"uplink": "any"})]
    first, again, *edited = (plan_runs(QUICK, grid(PLAIN, bound=each))[0].id for each in bounds)
    assert first == again and len({first, *edited}) == 3


def test_the_search_finds_a_tight_bound_tight_and_its_command_repeats_the_run(command):
    flags = f"--bound={EXAMPLES}/gradient_descent_bound.py:Contraction", "--rounds=10", "--repeats=2"
    status, text = command(fl_bound, *flags, "--worst_case=20", "--out=found")
    assert status == 0, text
    again = shlex.split(next(line for line in text.splitlines() if line.startswith("  fl-bound")))[1:]
    assert command(fl_bound, *again, "--out=again")[0] == 0
    found, repeated = (pd.read_csv(f"{name}/runs.csv").iloc[0] for name in ("found", "again"))
    assert 0.95 <= found.contraction_ratio <= 1 + 1e-9 and found.contraction_verdict == "holds"
    assert pd.isna(found.contraction_reason)
    assert found.run_id == repeated.run_id and found.draws == 1


def test_the_tutorial_catches_its_missing_factor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual.run_tutorial("theorem")
    run = pd.read_csv("results/hunt/runs.csv").iloc[0]
    assert run.theorem2_verdict == "violated" and run.L > 1
