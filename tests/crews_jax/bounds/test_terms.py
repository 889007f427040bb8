import jax
import jax.numpy as jnp
import numpy as np
import pytest

from crews_jax.bounds import terms
from crews_jax.bounds.constants import assumption1, replay_law, subset_moments
from crews_jax.bounds.first_order import pooling_gradient, stale_loss_change
from crews_jax.network.subsets import all_subsets


def trade_off(given):
    return {name: given[name] for name in ("eta_phi", "L1", "sigma1_sq", "nu")} | {"sigma_b_sq": given["sigmaB_sq"]}


@pytest.mark.parametrize("index", range(2))
def test_eq_39_matches_the_reference(reference, index):
    given, expected = reference["crews_bound"][index]["inputs"], reference["crews_bound"][index]["expected"]
    run, weights = {"gap": given["gap"], "rounds": given["T"]}, np.array(given["lambda_t"])
    found = terms.theorem3(**run, **trade_off(given), weight=weights.mean(), weight_sq=(weights**2).mean())
    found |= terms.theorem4(
        **run,
        **{name: given[name] for name in ("eta_theta", "L2", "sigma2_sq")},
        sigma_b_sq=given["sigmaB_sq"],
        p_mean=np.mean(given["p"]),
        p_min=min(given["p"]),
    )
    assert [*found.values(), sum(found.values())] == pytest.approx(list(expected.values()), rel=1e-12)


@pytest.mark.parametrize("index", range(2))
def test_corollary_5_matches_the_reference(reference, index):
    case = reference["lambda_star"][index]
    best = terms.best_replay_weight(**trade_off(case["inputs"]))
    least = sum(terms.replay_terms(**trade_off(case["inputs"]), weight=best, weight_sq=best**2).values())
    assert {"lambda_star": best, "B_min": least} == pytest.approx(case["expected"], rel=1e-12)


@pytest.mark.parametrize("index", range(2))
def test_subset_moments_match_the_reference(reference, index):
    given, expected = reference["subset_moments"][index]["inputs"], reference["subset_moments"][index]["expected"]
    p, members = np.array(given["p"]), all_subsets(len(given["p"]))[1:]
    law = np.where(members, p, 1 - p).prod(axis=1)
    gradients = ((members @ given["m"] / members.sum(axis=1)) ** given["power"])[:, None]
    with jax.enable_x64():
        found = jax.jit(
            lambda: subset_moments(law / law.sum(), replay_law(~members * given["q"]), gradients, gradients)
        )()
    found = {name: float(value) for name, value in found.items()}
    a, b, c = (found[name] / found["replay_rate"] for name in ("fresh_sq", "replay_sq", "cross"))
    assert [found["fresh_variance"], found["replay_rate"], a, b, c, -c / a] == pytest.approx(
        [expected[name] for name in ("a_all", "p_rep", "a", "b", "c", "nu")], rel=1e-12
    )


def test_rounding_error_sets_no_limit_on_nu():
    moments = dict.fromkeys(("fresh_variance", "fresh_sq", "replay_sq", "cross", "stale_sq", "replay_noise"), 1e-33)
    moments |= {"replay_rate": 1.0, "weight": 1.0, "noise": np.zeros(1), "participation_bias": np.zeros(1)}
    assert np.isnan(assumption1(moments)["nu"])
    assert assumption1(moments | {"fresh_sq": 1e-12, "cross": 1e-12})["nu"] == -1


def test_the_bias_lemma_fails_on_two_receivers():
    assert terms.exact_bias(fresh_sq=0.09, replay_sq=0.73, cross=-0.09, weight=1) == pytest.approx(0.16)
    assert terms.lemma1(sigma1_sq=0.73, nu=1, weight=1) == 0


def test_the_corrected_bias_lemma_always_holds_and_the_printed_one_up_to_2_nu_lambda_of_1():
    fresh_sq, replay_sq, alignment, weight = np.random.default_rng(0).random((4, 10_000))
    cross = -alignment * np.sqrt(fresh_sq * replay_sq)
    known = {"sigma1_sq": np.maximum(fresh_sq, replay_sq), "nu": np.minimum(-cross / fresh_sq, 1), "weight": weight}
    bias = terms.exact_bias(fresh_sq=fresh_sq, replay_sq=replay_sq, cross=cross, weight=weight) - 1e-12
    assert (bias <= terms.corrected_lemma1(**known)).all()
    fails = bias > terms.lemma1(**known)
    assert fails.any() and (2 * known["nu"] * weight > 1)[fails].all()


def test_the_variance_lemma_is_tight_for_equal_gradients_of_equal_weight():
    weight = np.array([0, 0.5, 1])  # the direction is then g itself, of variance 3
    assert terms.lemma2(sigma_b_sq=3, weight=weight) == pytest.approx([6, 10 / 3, 3])


@pytest.mark.parametrize(("mean", "growth"), [(True, 1), (False, 5)])
def test_the_pooled_gradient_grows_with_the_subset_only_under_a_sum(mean, growth):
    psi, features = np.random.default_rng(0).normal(size=(2, 5, 5)).astype(np.float32)
    claim = jax.jit(lambda features: pooling_gradient(lambda psi, z: jnp.tanh(psi @ z), jnp.sum, psi, features, mean))
    one, copies, unlike = (jax.tree.map(float, claim(z)) for z in (features[:1], features[[0] * 5], features))
    assert tuple(copies) == pytest.approx((growth * one.measured, growth * one.printed), rel=1e-5)
    assert unlike.measured < unlike.printed


def test_a_stale_encoder_raises_the_loss_on_its_own_batch_but_not_on_every_other():
    generator = np.random.default_rng(0)
    theta, batches = generator.normal(size=(4, 3)), generator.normal(size=(20, 8, 4))

    def loss(theta, x):
        return -jax.nn.log_softmax(jnp.tanh(x @ theta))[:, 0].mean()

    with jax.enable_x64():
        claims = jax.jit(jax.vmap(lambda x: stale_loss_change(loss, theta, 1e-5, batches[0], x)))(batches)
    measured, printed = map(np.asarray, claims)
    assert measured == pytest.approx(printed, rel=1e-3)
    assert measured[0] > 0 > measured.min()
