import re
import subprocess
import sys

import numpy as np
import pytest

from tests import manual

PLACES = "*.md", "docs/**/*.md", "benchmarks/*.md", "experiments/*/*.md"
PAGES = [page for place in PLACES for page in sorted(manual.DOCS.parent.glob(place))]


def test_a_sweep_from_python(run_examples):
    curves = run_examples("sweeps.md")["curves"]
    assert curves.sel(snr_db=20, round=20) > curves.sel(snr_db=0, round=20) > 0.1


@pytest.mark.usefixtures("quick_compiles")
def test_a_stronger_signal_lowers_the_loss(run_examples):
    slopes = run_examples("parts.md#Gradients through a run")["slopes"]
    assert slopes["snr_db"] < 0 and all(np.isfinite(slope) and slope != 0 for slope in slopes.values())


def test_a_new_algorithm(run_examples):
    final = run_examples("parts.md#Your own algorithm")["results"].sel(round=100)
    clean, noisy, useless = final["error"].groupby("flip_rate").mean().values
    assert clean <= 0.01**2 < noisy < 0.01
    assert useless == pytest.approx(np.mean(np.linspace(-1, 1, 50) ** 2) + 100 * 0.01**2, rel=0.1)  # a random walk


def test_a_new_algorithm_as_a_command(tmp_path):
    (tmp_path / "vote.py").write_text(manual.examples("parts.md#Your own algorithm"))
    subprocess.run([sys.executable, "vote.py", "--voters=1,3", "--out=out"], cwd=tmp_path, check=True)
    assert len((tmp_path / "out" / "runs.csv").read_text().splitlines()) == 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
