"""The reference pages name what exists."""

import pkgutil
import re

from tests import manual


def test_each_equations_function_exists():
    names = re.findall(r"`(\w+\.[\w.]+)`", manual.page("crews-paper.md#Equations"))
    assert len(names) > 10
    for name in names:
        assert pkgutil.resolve_name(f"crews_jax.{name}")
