"""What a run leaves in its folder, from its metrics at each evaluation."""

from collections.abc import Mapping

import numpy as np

from sweep_jax.algorithm import Algorithm
from sweep_jax.engine.plan import evaluation_rounds
from sweep_jax.store.listing import Run
from sweep_jax.store.status import CUT_SHORT, DIVERGED, SPENT, TARGETED, TO_TARGET, meets
from sweep_jax.types import Json


def record_of(
    algorithm: Algorithm, run: Run, curves: Mapping[str, np.ndarray], status: str, evaluations: int | None = None
) -> dict[str, Json]:
    """`curves` have a value for each planned evaluation, which is NaN past the `evaluations` that were made."""
    rounds = evaluation_rounds(run.config)
    results = dict(algorithm.finish(run.config, run.source.data, dict(curves)) if algorithm.finish else curves)
    if status in CUT_SHORT:  # a single number would pass for that of a whole run
        rounds = rounds[:evaluations]
        texts = {name: each for name, each in results.items() if isinstance(each, str)}
        results = {name: np.asarray(each)[:evaluations] for name, each in results.items() if np.ndim(each)} | texts
    caveats = list(algorithm.caveats(run.config, run.source.data, results)) if algorithm.caveats else []
    if (target := run.config.target_accuracy) is not None:
        there = np.flatnonzero(meets(curves[TARGETED], target) & (status != DIVERGED))
        spent = {"rounds": rounds} | {name: results[name] for name in SPENT if np.ndim(results.get(name, 0))}
        results |= {name + TO_TARGET: float(each[there[0]]) if len(there) else np.nan for name, each in spent.items()}
    record: dict[str, Json] = {
        "status": status,
        "round": rounds.tolist(),
        "metrics": {name: np.asarray(values).tolist() for name, values in results.items()},
    }
    return record | ({"warnings": caveats} if caveats else {})
