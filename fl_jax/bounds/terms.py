"""Right sides of the bounds on (1/T) sum_t E||grad F(theta_t)||^2, term by term.

All arguments broadcast. They are named for the paper's symbols:

    gap         F(theta_0) - F*
    rounds      T
    eta_g       the local learning rate times tau
    tau         local steps in a round
    L           smoothness of every F_k (Assumption 1)
    gamma_sq    variance of a mini-batch gradient (Assumption 2)
    sigma_d_sq  power of the downlink noise (Assumption 3)
    omega_sq    heterogeneity (Assumption 4)
    weights_sq  sum_k w_k^2, where w_k = B_k / B

docs/fl-bound-proof.md proves the two corrected bounds.
"""

from sweep_jax.types import Numbers

Number = Numbers  # a float, or an array of NumPy or JAX


def theorem1(
    *,
    gap: Number,
    rounds: Number,
    eta_g: Number,
    tau: Number,
    L: Number,
    gamma_sq: Number,
    omega_sq: Number,
    sigma_d_sq: Number,
    step_sq: Number,
) -> dict[str, Number]:
    """Theorem 1 as printed, for eta_g <= 1/(2L). It is not valid in general.

    `step_sq` is the average over rounds of E||theta_t - theta_(t-1)||^2, with theta_(-1) = theta_0. The last two terms
    are the error floor Z.
    """
    return {
        "gap": 4 * gap / (rounds * eta_g),
        "step": 4 * L**2 * tau * eta_g * step_sq,
        "variance": 8 * L * eta_g * tau * (gamma_sq + omega_sq),
        "downlink": 4 * L * sigma_d_sq,
    }


def corrected(
    *,
    gap: Number,
    rounds: Number,
    eta_g: Number,
    tau: Number,
    L: Number,
    gamma_sq: Number,
    weights_sq: Number,
    drift_sq: Number,
) -> dict[str, Number]:
    """A bound for eta_g <= 1/(2L) and any downlink, mask and fill.

    `drift_sq` is the average over rounds and local steps i = 1..tau of sum_k w_k E||theta_(k,i) - theta||^2.
    """
    return {
        "gap": 2 * gap / (rounds * eta_g),
        "drift": L**2 * drift_sq,
        "sgd_noise": 2 * L * eta_g * gamma_sq * weights_sq / tau,
    }


def explicit(
    *,
    gap: Number,
    rounds: Number,
    eta_g: Number,
    tau: Number,
    L: Number,
    gamma_sq: Number,
    omega_sq: Number,
    weights_sq: Number,
    start_sq: Number,
) -> dict[str, Number]:
    """The corrected bound with the local drift solved for, for eta_g <= 1/(4L).

    `start_sq` is the average over rounds of sum_k w_k E||theta_(k,1) - theta||^2: downlink noise and fill error. Here
    `omega_sq` weights the clients by w_k.
    """
    return {
        "gap": 3 * gap / (rounds * eta_g),
        "start_error": 8 * L**2 * start_sq,
        "local_drift": 8 * L**2 * eta_g**2 * (omega_sq + gamma_sq / tau),
        "sgd_noise": 3 * L * eta_g * gamma_sq * weights_sq / tau,
    }
