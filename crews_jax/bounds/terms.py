"""Right sides of the lemmas and theorems of Appendix C, and of a corrected bound, term by term.

All arguments broadcast. They are named for the paper's symbols:

    gap                  F(Theta_0) - F*
    rounds               T
    eta_phi, eta_theta   learning rates of the aggregator and of the encoders
    L1, L2, L            smoothness in phi, in each theta_k, and in all parameters at once
    sigma1_sq            subset bias, Assumption 1(ii)
    sigma2_sq            participation bias, Assumption 1(iii)
    sigma_b_sq           gradient noise, Assumption 1(i)
    nu                   complementarity of the fresh and replayed subsets
    weight, weight_sq    the replay weight lambda and its square; in a theorem, their averages over rounds
    p_mean, p_min        the mean and the least of the presence probabilities

docs/crews-bound-proof.md proves the corrected bound, and shows where the printed ones fail.
"""

from sweep_jax.types import Numbers

Number = Numbers  # a float, or an array of NumPy or JAX


def exact_bias(*, fresh_sq: Number, replay_sq: Number, cross: Number, weight: Number) -> Number:
    """The left side of Eq 27, from E||Delta_1||^2, E||Delta_2||^2 and E<Delta_1, Delta_2>."""
    return (fresh_sq + 2 * weight * cross + weight**2 * replay_sq) / (1 + weight) ** 2


def lemma1(*, sigma1_sq: Number, nu: Number, weight: Number) -> Number:
    """Eq 27 as printed: the bias of the normalised direction. It can fail when 2 nu lambda > 1."""
    return (1 - 2 * nu * weight + weight**2) / (1 + weight) ** 2 * sigma1_sq


def corrected_lemma1(*, sigma1_sq: Number, nu: Number, weight: Number) -> Number:
    """Eq 27 with the coefficient that its proof supports: max(1 - 2 nu lambda, 0) + lambda^2."""
    fresh = 1 - 2 * nu * weight
    return (fresh * (fresh > 0) + weight**2) / (1 + weight) ** 2 * sigma1_sq


def lemma2(*, sigma_b_sq: Number, weight: Number) -> Number:
    """Eq 28: the variance of the normalised direction."""
    return 2 * (1 + weight**2) / (1 + weight) ** 2 * sigma_b_sq


def replay_terms(
    *, eta_phi: Number, L1: Number, sigma1_sq: Number, sigma_b_sq: Number, nu: Number, weight: Number, weight_sq: Number
) -> dict[str, Number]:
    """The two terms of Eq 29 that depend on the replay weight. For a constant weight they sum to Eq 40."""
    return {
        "aggregator_bias": (1 - 2 * nu * weight + weight_sq) * sigma1_sq,
        "aggregator_variance": 2 * L1 * eta_phi * (1 + weight_sq) * sigma_b_sq,
    }


def best_replay_weight(*, eta_phi: Number, L1: Number, sigma1_sq: Number, sigma_b_sq: Number, nu: Number) -> Number:
    """Corollary 5, Eq 41: the constant weight that minimises Eq 40. It minimises the printed bound, not the error."""
    return nu * sigma1_sq / (sigma1_sq + 2 * L1 * eta_phi * sigma_b_sq)


def theorem3(*, gap: Number, rounds: Number, eta_phi: Number, **replay: Number) -> dict[str, Number]:
    """Eq 29 as printed: a bound on the average of E||grad_phi F||^2, for eta_phi <= 1/(2 L1).

    `replay` holds the other arguments of `replay_terms`. It is not valid in general, and nor are Eq 34 and Eq 39.
    """
    return {"aggregator_gap": 2 * gap / (rounds * eta_phi)} | replay_terms(eta_phi=eta_phi, **replay)


def theorem4(
    *,
    gap: Number,
    rounds: Number,
    eta_theta: Number,
    L2: Number,
    sigma2_sq: Number,
    sigma_b_sq: Number,
    p_mean: Number,
    p_min: Number,
) -> dict[str, Number]:
    """Eq 34 as printed: a bound on the average of (1/K) sum_k E||grad_k F||^2, for eta_theta <= 1/(4 L2).

    The terms of Eq 39 are these and those of `theorem3`.
    """
    return {
        "encoder_gap": 4 * gap / (rounds * eta_theta * p_min),
        "encoder_heterogeneity": p_mean / p_min * 2 * sigma2_sq,
        "encoder_noise": p_mean / p_min * 2 * L2 * eta_theta * (sigma_b_sq + 2 * sigma2_sq),
    }


def corrected(
    *,
    gap: Number,
    rounds: Number,
    eta_phi: Number,
    eta_theta: Number,
    L: Number,
    replay_bias: Number,
    aggregator_variance: Number,
    encoder_variance: Number,
    alignment_jump: Number,
) -> dict[str, Number]:
    """A bound on the average of E[eta_phi ||grad_phi F||^2 + eta_theta sum_k ||grad_k F||^2].

    It needs eta_phi <= 1/(2L) and eta_theta <= 1/L. The last four arguments are averages over rounds: of
    ||B_t||^2 / (1 + E lambda_t) with B_t = E[lambda_t (g_2 - grad_phi F)], of the total variances of the two update
    directions, and of the change in F that EPA causes, which may be negative.
    """
    return {
        "gap": 2 * gap / rounds,
        "replay_bias": eta_phi * replay_bias,
        "aggregator_variance": L * eta_phi**2 * aggregator_variance,
        "encoder_variance": L * eta_theta**2 * encoder_variance,
        "alignment": 2 * alignment_jump,
    }
