"""The tutorials, and the examples in the public docstrings. The tutorial on captures runs with the deployment tests."""

import dataclasses
import doctest
import inspect
import json
import re
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import crews_jax
import fl_jax
import sweep_jax
from docs.notebooks import TUTORIALS, notebook_of
from sweep_jax import paper
from sweep_jax.commands import report
from tests import manual

pytestmark = pytest.mark.usefixtures("quick_compiles")
FOLDERS = "sweep_jax", "fl_jax", "crews_jax", "experiments", "benchmarks"
EXPORTS = {name: getattr(module, name) for module in (sweep_jax, paper, fl_jax, crews_jax) for name in module.__all__}
PUBLIC = {name: each for name, each in EXPORTS.items() if not isinstance(each, sweep_jax.Algorithm)}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_describes_its_arguments(name):
    public = PUBLIC[name]
    if hasattr(public, "__match_args__") or inspect.isfunction(public):
        is_config = dataclasses.is_dataclass(public) and re.search("keyword argument|config's settings", public.__doc__)
        arguments = set() if is_config else set(inspect.signature(public).parameters)  # --help describes a config's
        assert arguments - {"released"} <= set(re.findall(r"^ +\**(\w+):", public.__doc__, re.MULTILINE))
    assert ">>>" in public.__doc__


def test_the_docstrings_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner()
    for name, public in PUBLIC.items():
        runner.run(doctest.DocTestParser().get_doctest(public.__doc__, {"__name__": __name__}, name, None, None))
    assert runner.tries > 2 * len(PUBLIC) and not runner.failures


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_notebook_holds_its_page(page):
    stored = json.loads(page.with_suffix(".ipynb").read_text())["cells"]
    assert ["".join(cell["source"]) for cell in stored] == [cell.source for cell in notebook_of(page).cells]


@pytest.mark.parametrize(
    ("name", "out", "leader"), [("first-sweep", "paper", "plmf"), ("own-idea", "comparison", "Blend")]
)
def test_a_tutorial_ends_in_a_figure_and_a_table(tmp_path, monkeypatch, name, out, leader):
    monkeypatch.chdir(tmp_path)
    manual.run_tutorial(name)
    points = pd.read_csv(Path(out, "figures/main.csv"))
    assert len(points) == 12 and (points["runs"] == 3).all()
    poor = points.query("snr_db == -5 and pilot_overhead == 0.4")
    assert poor["fill"][poor["mean"].idxmax()].startswith(leader)
    assert Path(out, "figures/main.pdf").exists() and "PLMF & " in Path(out, "tables/main.tex").read_text()


def test_the_tutorial_on_the_uplink_ends_in_its_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual.run_tutorial("uplink")
    poor = pd.read_csv("uplinks/figures/main.csv").query("uplink_snr_db == -30").set_index("power_control")
    assert len(poor) == 5 and poor["diverged"]["inversion"] == 3 and poor["mean"].idxmax() == "truncated"


def test_the_python_example_of_the_figures_page(run_examples):
    run_examples("figures.md")
    assert "Downlink SNR" in Path("snr.tex").read_text() and len(pd.read_csv("snr.csv")) == 2


def test_the_python_example_of_the_forms_page(run_examples):
    names = run_examples("speed.md")
    plain = jax.grad(lambda variables: names["network"].apply(variables, names["x"]).mean())(names["variables"])
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), names["gradient"], plain)


def test_the_example_of_the_readme(run_examples):
    run_examples("../README.md")
    poor = pd.read_csv("snr.csv").query("snr_db == -5")
    assert Path("snr.png").exists() and poor["fill"][poor["mean"].idxmax()].startswith("halfway")


def test_every_flag_in_the_manual_exists():
    code = "".join(path.read_text() for name in FOLDERS for path in (manual.DOCS.parent / name).rglob("*.py"))
    words = {*re.findall(r"\w+", code), "constraint", "nodes", "ntasks", "gpus", "requeue"}
    for page in manual.DOCS.rglob("*.md"):
        named = re.findall(r"(?<![\w-])--([a-z]\w*[a-z])\b", page.read_text())
        assert not [flag for flag in named if not {flag, flag.removeprefix("no")} & words], page


def test_there_is_one_version(command):
    cited = re.search(r"^version: (.*)", (manual.DOCS.parent / "CITATION.cff").read_text(), re.MULTILINE)[1]
    assert {sweep_jax.__version__, fl_jax.__version__, crews_jax.__version__} == {cited}
    assert command(report, "--version") == (0, f"wireless-jax {cited}\n")
