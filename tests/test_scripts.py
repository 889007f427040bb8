"""The scripts behind the manual's figures and tables, and the bound commands, at a tiny size."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from crews_jax import CREWS
from crews_jax.commands import bound as crews_bound
from experiments.crews import study as crews_study
from experiments.fl import study as fl_study
from experiments.published import yang, zhu
from fl_jax import FL
from fl_jax.commands import bound as fl_bound
from tests.crews_jax import tiny

pytestmark = pytest.mark.usefixtures("quick_compiles")


def without_report(algorithm):
    return dataclasses.replace(algorithm, report=lambda *_: None)


@pytest.mark.parametrize("scripts", ["fig3 fig4a fig4b fig4c fig5a fig5b", "round_trip"])
def test_the_fl_figures(command, monkeypatch, tmp_path, scripts):
    sized, small = fl_study.sized, {"dataset": "digits", "model": "mlp", "width": 4, "clients": 4, "partition": "iid"}
    monkeypatch.setattr(fl_study, "sized", lambda *a, **k: dataclasses.replace(sized(*a, **k), **small, eval_every=1))
    monkeypatch.setattr(fl_study, "FL", without_report(FL))
    for name in scripts.split():
        status, text = command(f"experiments.fl.{name}", "--rounds=2", "--seeds=2", f"--out={name}")
        assert status == 0 and "±" in text, text
        assert list((tmp_path / name).glob("plots/*.png"))


def test_the_study_of_mobility(command, monkeypatch, tmp_path):
    train, small = fl_study.train, {"dataset": "digits", "width": 4, "clients": 10}
    monkeypatch.setattr(fl_study, "train", lambda runs, *a: train([dataclasses.replace(r, **small) for r in runs], *a))
    monkeypatch.setattr(fl_study, "FL", without_report(FL))
    status, text = command("experiments.fl.mobility", "--rounds=2", "--seeds=2", "--target=0.1", "--out=out")
    assert status == 0 and "±" in text and "trains" in text, text
    assert (tmp_path / "out/plots/figure.png").exists()


@pytest.mark.parametrize(
    "scripts",
    [
        "fig3_features fig4_participation fig5_landscapes table2_ablation",
        "fig8_latency fig9_receivers fig10_relocation",
        "fig6_shifts table1_dynamics",
    ],
)
def test_the_crews_figures(command, monkeypatch, tmp_path, scripts):
    np.savez("views.npz", **tiny.arrays(samples=240))
    monkeypatch.setattr(crews_study, "CREWS", without_report(CREWS))
    for name in scripts.split():
        flags = "--dataset=views.npz", "--rounds=2", "--batch_size=8", "--seed=0,1", "--cache_depth=1", "--out=out"
        status, text = command(f"experiments.crews.{name}", *flags)
        assert status == 0, text
        assert list((tmp_path / "out" / name.partition("_")[0]).glob("figures/*.pdf" if "fig" in name else "tables/*"))


@pytest.mark.parametrize(("module", "problem"), [(fl_bound, "fixed_mask"), (crews_bound, "rare_receiver")])
def test_a_bound_command_finds_its_counterexample(command, module, problem):
    status, text = command(module, f"--problem={problem}", "--out=out")
    assert status == 0, text
    verdicts = pd.read_csv("out/runs.csv")[["printed_verdict", "corrected_verdict"]]
    assert verdicts.values.tolist() == [["violated", "holds"]]


def test_the_published_results_on_the_uplink():
    inversion, beams = zhu.table(symbols=200_000), yang.table(draws=100)
    assert inversion["published (dB)"][1] == pytest.approx(7.5, abs=0.01)
    np.testing.assert_allclose(inversion["ours (dB)"], inversion["published (dB)"], atol=0.12)
    assert (beams["to"] >= beams["published"]).all()


@pytest.mark.parametrize(("name", "flags"), [("mcmahan", ["--cells=iid"]), ("niid_bench", [])])
def test_the_published_results_on_mnist(command, monkeypatch, name, flags):
    generator = np.random.default_rng(0)
    np.savez("small.npz", x=generator.integers(0, 255, (400, 28, 28, 1), np.uint8), label=np.arange(400) % 10)
    train, small = fl_study.train, {"dataset": "small.npz", "local_epochs": 1}
    monkeypatch.setattr(fl_study, "train", lambda runs, *a: train([dataclasses.replace(r, **small) for r in runs], *a))
    monkeypatch.setattr(fl_study, "FL", without_report(FL))
    status, text = command(f"experiments.published.{name}", "--rounds=1", "--seeds=1", "--out=out", *flags)
    assert status == 0 and {"mcmahan": "over 1", "niid_bench": "SCAFFOLD"}[name] in text, text
