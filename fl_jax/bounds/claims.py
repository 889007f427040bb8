"""Each bound as a claim about a finished run: its two sides, and the conditions under which it is made."""

import numpy as np

from fl_jax.bounds import terms
from fl_jax.bounds.config import FLBoundConfig
from sweep_jax.bounds.verdicts import Values, judge, pick, step_condition
from sweep_jax.engine.plan import evaluation_rounds
from sweep_jax.types import Numbers, PyTree

TITLES = {
    "printed": "Theorem 1 of the paper",
    "corrected": "the first bound of docs/fl-bound-proof.md, with the drift of the local models as measured",
    "explicit": "its second bound, which needs only the error of each device's starting point",
}


def verdicts(config: FLBoundConfig, data: PyTree, curves: dict[str, np.ndarray]) -> dict[str, Numbers]:
    """The columns of every bound, then the constants and measurements behind them."""
    for name in ("L", "gamma_sq", "omega_sq", "weighted_omega_sq"):  # a constant must hold in every round so far
        curves[name] = np.maximum.accumulate(curves[name])
    eta_g = config.learning_rate * config.local_steps
    run = {"rounds": evaluation_rounds(config), "eta_g": eta_g, "tau": config.local_steps}

    def printed(m: Values) -> tuple[Numbers, Values]:
        return m["gradient_sq"], terms.theorem1(**run, **pick(m, "gap L gamma_sq omega_sq sigma_d_sq step_sq"))

    def corrected(m: Values) -> tuple[Numbers, Values]:
        return m["gradient_sq"], terms.corrected(**run, **pick(m, "gap L gamma_sq weights_sq drift_sq"))

    def explicit(m: Values) -> tuple[Numbers, Values]:
        known = {"omega_sq": m["weighted_omega_sq"], "start_sq": m["noise_sq"] + m["fill_error_sq"]}
        return m["gradient_sq"], terms.explicit(**run, **known, **pick(m, "gap L gamma_sq weights_sq"))

    def small_step(m: Values, factor: int = 2) -> list[str]:
        return step_condition(
            f"eta_l <= 1/({factor} L tau)", config.learning_rate, factor * m["L"] * config.local_steps
        )

    return (
        judge("printed", printed, curves, config.repeats, lambda m: small_step(m) + _beyond_theorem1(config))
        | judge("corrected", corrected, curves, config.repeats, small_step)
        | judge("explicit", explicit, curves, config.repeats, lambda m: small_step(m, 4))
        | curves
    )


def _beyond_theorem1(config: FLBoundConfig) -> list[str]:
    stated = {
        "is stated for product superposition": config.scheme in ("product", "ideal"),
        "is stated for PLMF": config.fill == "plmf",
        "needs zero-mean noise (Assumption 3), but that of differences adds up": config.send == "model",
    }
    return [reason for reason, is_met in stated.items() if not is_met]
