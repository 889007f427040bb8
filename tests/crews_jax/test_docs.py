"""The reference pages name what exists."""

import pkgutil
import re
from pathlib import Path

from crews_jax import CrewsConfig
from sweep_jax.settings import settings_of

DOCS = Path(__file__).parents[2] / "docs"


def test_the_manual_has_every_setting_and_no_other():
    flags = set(re.findall(r"--(\w+)", (DOCS / "crews.md").read_text()))
    assert flags - {"help", "out", "run"} == set(settings_of(CrewsConfig))


def test_each_equations_function_exists():
    names = re.findall(r"`(\w+\.[\w.]+)`", (DOCS / "crews-equations.md").read_text())
    assert len(names) > 20
    for name in names:
        assert pkgutil.resolve_name(f"crews_jax.{name}")
