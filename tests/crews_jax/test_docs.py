"""The reference pages name what exists."""

import pkgutil
import re

from crews_jax import CrewsConfig
from sweep_jax.settings import settings_of
from tests import manual


def test_the_manual_has_every_setting_and_no_other():
    flags = set(re.findall(r"--(\w+)", manual.page("crews.md")))
    assert flags - {"help", "out", "run", "noidentity"} == set(settings_of(CrewsConfig))


def test_each_equations_function_exists():
    names = re.findall(r"`(\w+\.[\w.]+)`", manual.page("crews-equations.md"))
    assert len(names) > 20
    for name in names:
        assert pkgutil.resolve_name(f"crews_jax.{name}")
