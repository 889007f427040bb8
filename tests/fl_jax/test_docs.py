"""The manual against the code."""

import pkgutil
import re

import numpy as np
import pytest

from fl_jax.phy import power, rates, schemes
from tests import manual


def mean_snrs(snr_db, allocation, gain):
    return schemes.mean_snrs(True, power.allocate(20, 100, snr_db, allocation, gain), 1)


def test_every_function_in_the_table_of_equations_exists():
    names = re.findall(r"`(\w+\.[\w.]+)`", manual.page("fl-paper.md#Equations"))
    assert len(names) > 20 and all(pkgutil.resolve_name(f"fl_jax.{name}") for name in names)


@pytest.mark.parametrize(("snr_db", "expected"), [(10, [10.0, 5.1, 7.3]), (20, [20.0, 15.4, 17.4])])
def test_the_papers_pilot_gain_overstates_the_snr(snr_db, expected):
    readings = [("paper", "paper"), ("paper", "physical"), ("optimal", "physical")]
    assert [10 * np.log10(mean_snrs(snr_db, *each).dynamic_data) for each in readings] == pytest.approx(
        expected, abs=0.05
    )


def test_the_other_closed_forms_on_the_page_about_the_paper():
    needed = rates.closed_forms(power.allocate(20, 100, 10, "paper", "paper"))["power_for_pilot_gain"]
    assert needed / 10 == pytest.approx(2.89, abs=0.005)
    assert power.paper_share(20, 100, 10**-1.05, 20) < 0 < power.paper_share(20, 100, 10**-1.04, 20)
    mean = mean_snrs(20, "paper", "paper")
    assert (0.2 / mean.static_pilot + 0.8 / mean.static_data) * mean.dynamic_data == pytest.approx(1.12, abs=0.005)
    assert 20 / 19 / mean_snrs(20, "optimal", "physical").dynamic_data == pytest.approx(0.019, abs=0.0005)


@pytest.mark.usefixtures("quick_compiles")
def test_the_python_examples_run(run_examples):
    names = run_examples("parts.md#Your own network and arrays in FL")
    assert (names["results"]["test_accuracy"][:, -1] > 0.85).all()
