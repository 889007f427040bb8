"""The files in examples/, from the command line. At one value of its setting, each equals a built-in choice."""

import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

pytestmark = pytest.mark.usefixtures("quick_compiles")

ROOT = Path(__file__).parents[2]
SMALL = {
    "fl-sweep": ["--clients=10", "--width=8", "--rounds=4"],
    "crews-sweep": ["--receivers=3", "--batch_size=8", "--rounds=22"],
}
NEUTRAL = {
    "blend": ("fill.weight", 1),
    "local_momentum": ("client.beta", 0),
    "trimmed_mean": ("aggregation.share", 0),
    "weighted_alignment": ("alignment.power", 0),
}


def run(command, *flags):
    return subprocess.run([Path(sys.executable).with_name(command), *flags], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("name", NEUTRAL)
def test_an_example_runs_beside_the_built_in_choice(name, tmp_path):
    lines = (ROOT / "examples" / f"{name}.py").read_text().splitlines()
    (command, *flags), (setting, neutral) = shlex.split(lines[2]), NEUTRAL[name]
    flags = [flag for flag in flags if not flag.startswith((f"--{setting}", "--seed"))]
    done = run(command, *flags, *SMALL[command], f"--{setting}={neutral},0.4", f"--out={tmp_path}")
    assert done.returncode == 0 and len(lines) <= 25, done.stderr
    table, slot = pd.read_csv(tmp_path / "runs.csv"), setting.split(".")[0]
    built_in, same, other = table["train_loss"]
    assert same == pytest.approx(built_in, rel=2e-3) and other != same
    assert table[setting].tolist()[1:] == [neutral, 0.4] and table[slot].nunique() == 2
    assert f"{setting}" in (tmp_path / "report.html").read_text()


def test_a_parts_number_is_traced_searched_and_compared(tmp_path):
    blend = ["--fill=plmf,examples/blend.py:Blend", *SMALL["fl-sweep"]]
    plan = run("fl-sweep", *blend, "--fill.weight=0.2,0.8", "--seed=0..2", "--dry_run").stdout
    assert "9 in the grid, 9 distinct" in plan and "Compile groups: 2" in plan
    done = run("fl-sweep", *blend, "--search=fill.weight=0.1..1", "--search_trials=4", f"--out={tmp_path}/search")
    assert done.returncode == 0, done.stderr
    assert "--fill.weight=0." in (tmp_path / "search" / "best.flags").read_text()
    assert run("fl-sweep", f"--flagfile={tmp_path}/search/best.flags", "--dry_run").returncode == 0
    done = run("sweep-report", f"{tmp_path}/search", "--only=fill=Blend,plmf", f"--out={tmp_path}/report")
    assert done.returncode == 0 and "minus that of fill=plmf" in (tmp_path / "report" / "report.html").read_text()


@pytest.mark.parametrize(
    "body", ["def rule(heard, old):\n    return oops(old)", "rule = oops(1)"], ids=["call", "import"]
)
def test_an_error_shows_the_users_lines_and_none_of_ours(tmp_path, body):
    (tmp_path / "mine.py").write_text(f"import jax.numpy as jnp\ndef oops(x):\n    return jnp.reshape(x, 7)\n{body}\n")
    done = run("fl-sweep", f"--fill={tmp_path}/mine.py:rule", f"--out={tmp_path}/out")
    files = [line for line in done.stderr.splitlines() if line.startswith("  File ")]
    assert done.returncode == 2 and len(files) == 2 and all("mine.py" in line for line in files)
    assert "return jnp.reshape(x, 7)" in done.stderr and not (tmp_path / "out").exists()


def test_the_examples_in_the_manual_run(run_examples):
    results = run_examples("parts.md#A rule with a setting")["results"]
    assert results["fill.weight"].values[1:].tolist() == [0.2, 0.8] and results["fill"].values[1].startswith("Blend#")
    assert run_examples("parts.md#State, metrics and other inputs")["results"]["steps"].item() == 10 * 4 * 5
