"""The named problems, and random ones."""

import dataclasses
from collections.abc import Callable

import numpy as np

from fl_jax.bounds.config import FLBoundConfig
from sweep_jax.bounds.problems import drawn_problems
from sweep_jax.types import Value

_COUNTEREXAMPLE: dict[str, Value] = {
    "rounds": 10_000,
    "eval_every": 1_000,
    "clients": 2,
    "downlink": "gaussian",
    "condition_number": 1.0,
    "gradient_variance": 0.0,
    "start_distance": 0.0,
}

PRESETS = {
    "quadratic": FLBoundConfig(),
    "fixed_mask": FLBoundConfig(
        problem="fixed_mask", dimension=2, mask="fixed", pilot_overhead=0.5, learning_rate=0.001, **_COUNTEREXAMPLE
    ),
    "stiff_noise": FLBoundConfig(
        problem="stiff_noise",
        dimension=1,
        smoothness=100.0,
        heterogeneity=0.0,
        noise_power=1.0,
        pilot_overhead=0.0,
        local_steps=1,
        learning_rate=0.005,
        **_COUNTEREXAMPLE,
    ),
    "network": FLBoundConfig(
        problem="network", eval_every=40, repeats=8, clients=None, antennas=20, learning_rate=0.01
    ),
}


def _problem(generator: np.random.Generator, draw: Callable[..., float], fixed: dict[str, Value]) -> FLBoundConfig:
    drawn: dict[str, Value] = {
        "local_steps": int(draw(1, 9)),
        "smoothness": draw(0.1, 1000),
        "condition_number": draw(1, 100),
        "heterogeneity": draw(0.01, 100, 0.2),
        "gradient_variance": draw(0.01, 100, 0.2),
        "start_distance": draw(0.01, 10, 0.2),
        "mask": str(generator.choice(["fixed", "rotating"])),
        "pilot_overhead": draw(0.2, 0.75, 0.2),
        "noise_power": draw(1e-4, 10, 0.3),
        "snr_db": float(generator.integers(0, 41)),
    }
    config = FLBoundConfig(**drawn | fixed)
    limit = 1 / (2 * config.smoothness * config.local_steps)
    # 0.99 leaves room for the rounding of the draw.
    return dataclasses.replace(config, learning_rate=fixed.get("learning_rate", draw(0.01 * limit, 0.99 * limit)))


def random_problems(count: int, seed: int = 0, **fixed: Value) -> list[FLBoundConfig]:
    """Quadratics with random curvature, noise, masks and steps, for one batched call.

    Their step sizes meet the condition of the printed and corrected bounds. The settings in `fixed` are not drawn.
    """
    return drawn_problems(
        _problem, count, seed, {"rounds": 200, "dimension": 4, "repeats": 16, "downlink": "gaussian"} | fixed
    )
