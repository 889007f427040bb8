"""Each bound as a claim about a finished run: its two sides, and the conditions under which it is made."""

import numpy as np

from crews_jax.bounds import terms
from crews_jax.bounds.config import CrewsBoundConfig, encoder_rate
from crews_jax.bounds.constants import ROUNDING_SQ
from crews_jax.bounds.measurement import GREATEST
from sweep_jax.bounds.verdicts import Values, judge, pick, step_condition
from sweep_jax.engine.plan import evaluation_rounds
from sweep_jax.types import Numbers, PyTree

TITLES = {
    "printed": "Eq 39 of the paper, or Theorem 3 or 4 alone if the other side of the network is frozen",
    "corrected": "the bound of docs/crews-bound-proof.md, with both sides divided by max(eta_phi, K eta_theta)",
    "theorem3": "Eq 29, for the aggregator",
    "theorem4": "Eq 34, for the encoders",
    "lemma1": "Eq 27, in the last round for which the constants were found, at that round's mean replay weight",
}


def verdicts(config: CrewsBoundConfig, data: PyTree, curves: dict[str, np.ndarray]) -> dict[str, Numbers]:
    """The columns of every bound, then the constants and measurements behind them."""
    assert config.receivers is not None
    receivers, eta_phi, eta_theta = config.receivers, config.learning_rate, encoder_rate(config)
    for name in (*GREATEST, "L", "L1", "L2"):  # a constant must hold in every round so far
        curves[name] = np.maximum.accumulate(curves[name])
    curves["nu"] = np.fmin.accumulate(curves["nu"])
    rounds = evaluation_rounds(config) * curves["non_empty"]

    def trade_off(m: Values) -> dict[str, Numbers]:
        return {"eta_phi": eta_phi, "nu": np.fmin(m["nu"], 1)} | pick(m, "L1 sigma1_sq sigma_b_sq")

    def theorem3(m: Values) -> tuple[Numbers, Values]:
        right = terms.theorem3(rounds=rounds, **trade_off(m), **pick(m, "gap weight weight_sq"))
        return m["aggregator_gradient_sq"], right

    def theorem4(m: Values) -> tuple[Numbers, Values]:
        known = pick(m, "gap L2 sigma2_sq sigma_b_sq p_mean p_min")
        return m["encoder_gradient_sq"], terms.theorem4(rounds=rounds, eta_theta=eta_theta, **known)

    def theorem3_unmet(m: Values) -> list[str]:
        unmet = step_condition("eta_phi <= 1/(2 L1)", eta_phi, 2 * m["L1"])
        return unmet + _complementarity(m["nu"] if config.replay_weight else 1)

    def theorem4_unmet(m: Values) -> list[str]:
        return step_condition("eta_theta <= 1/(4 L2)", eta_theta, 4 * m["L2"])

    parts = {"theorem3": (theorem3, theorem3_unmet)} if eta_phi else {}
    parts |= {"theorem4": (theorem4, theorem4_unmet)} if eta_theta else {}

    def printed(m: Values) -> tuple[Numbers, Values]:
        sides = [sides(m) for sides, _ in parts.values()]
        return sum(left for left, _ in sides), {name: term for _, right in sides for name, term in right.items()}

    def corrected(m: Values) -> tuple[Numbers, Values]:
        scale = max(eta_phi, receivers * eta_theta)
        left = eta_phi * m["aggregator_gradient_sq"] + receivers * eta_theta * m["encoder_gradient_sq"]
        known = pick(m, "gap L replay_bias aggregator_variance encoder_variance alignment_jump")
        right = terms.corrected(rounds=rounds, eta_phi=eta_phi, eta_theta=eta_theta, **known)
        return left / scale, {name: term / scale for name, term in right.items()}

    def corrected_unmet(m: Values) -> list[str]:
        unmet = step_condition("eta_phi <= 1/(2L)", eta_phi, 2 * m["L"])
        return unmet + step_condition("eta_theta <= 1/L", eta_theta, m["L"])

    claims = {
        "printed": (printed, lambda m: [reason for _, unmet in parts.values() for reason in unmet(m)]),
        "corrected": (corrected, corrected_unmet),
        **parts,
        "lemma1": (_lemma1, _lemma1_unmet),
    }
    columns: dict[str, Numbers] = {}
    for name, (sides, unmet) in claims.items():
        columns |= judge(name, sides, curves, config.repeats, unmet)
    with np.errstate(all="ignore"):
        return columns | curves | {"best_replay_weight": terms.best_replay_weight(**trade_off(curves)).clip(0, 1)}


def _complementarity(nu: float) -> list[str]:
    return [f"needs nu > 0, but it is {nu:.3g}"] if nu <= 0 else []


def _lemma1(m: Values) -> tuple[Numbers, Values]:
    fresh_sq, replay_sq, cross, weight = pick(m, "delta1_sq delta2_sq delta_cross weight_when_replayed").values()
    right = terms.lemma1(sigma1_sq=np.maximum(fresh_sq, replay_sq), nu=np.fmin(-cross / fresh_sq, 1), weight=weight)
    return terms.exact_bias(fresh_sq=fresh_sq, replay_sq=replay_sq, cross=cross, weight=weight), {"bias": right}


def _lemma1_unmet(m: Values) -> list[str]:
    if not m["delta1_sq"] > ROUNDING_SQ:
        return ["nothing is replayed, or the fresh subsets do not differ"]
    return _complementarity(-m["delta_cross"] / m["delta1_sq"])
