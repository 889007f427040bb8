import pytest

from fl_jax.bounds import terms


@pytest.mark.parametrize("index", range(2))
def test_terms_match_the_reference(reference, index):
    given, expected = reference["fl_bound"][index]["inputs"], reference["fl_bound"][index]["expected"]
    shared = {name: given[name] for name in ("gap", "tau", "L", "gamma_sq", "omega_sq")}
    shared |= {"rounds": given["T"], "eta_g": given["eta_l"] * given["tau"]}
    found = {
        "theorem1": terms.theorem1(**shared, sigma_d_sq=given["sigmaD_sq"], step_sq=given["mean_step_sq"]),
        "corrected": terms.explicit(**shared, weights_sq=given["sum_w_sq"], start_sq=given["mean_delta_sq"]),
    }
    for name, values in found.items():
        assert [*values.values(), sum(values.values())] == pytest.approx(list(expected[name].values()), rel=1e-12)


def test_corrected_terms():
    found = terms.corrected(gap=3, rounds=10, eta_g=0.1, tau=2, L=4, gamma_sq=5, weights_sq=0.25, drift_sq=0.5)
    assert found == pytest.approx({"gap": 6, "drift": 8, "sgd_noise": 0.5})
