"""The named problems, and random ones."""

import dataclasses
from collections.abc import Callable

import numpy as np

from crews_jax.bounds.config import CrewsBoundConfig
from sweep_jax.bounds.problems import drawn_problems
from sweep_jax.types import Value

_BARE: dict[str, Value] = {"dimension": 1, "batch_size": 1, "sample_noise": 0.0, "gain_spread": 0.0}
_ALL_PRESENT: dict[str, Value] = _BARE | {"drop_rate": 0.0, "view_spread": 0.0, "warmup_rounds": 0, "repeats": 2}

PRESETS = {
    "quadratic": CrewsBoundConfig(),
    "rare_receiver": CrewsBoundConfig(
        problem="rare_receiver",
        rounds=200_000,
        eval_every=20_000,
        warmup_rounds=2_000,
        repeats=4,
        receivers=3,
        presence=(1.0, 0.5, 0.01),
        learning_rate=0.002,
        encoder_learning_rate=0.0,
        encoder_gain=0.0,
        start_distance=0.0,
        replay_weight=1.0,
        freshness_weight=0.0,
        **_BARE,
    ),
    "simultaneous_steps": CrewsBoundConfig(
        problem="simultaneous_steps",
        rounds=20,
        eval_every=2,
        receivers=8,
        learning_rate=0.5,
        encoder_learning_rate=16.0,
        align_strength=0.0,
        **_ALL_PRESENT,
    ),
    "alignment_floor": CrewsBoundConfig(
        problem="alignment_floor",
        rounds=10_000,
        eval_every=1_000,
        receivers=2,
        learning_rate=0.0,
        encoder_learning_rate=0.1,
        align_strength=0.5,
        align_every=10,
        **_ALL_PRESENT,
    ),
    "network": CrewsBoundConfig(
        problem="network", rounds=200, repeats=4, receivers=None, batch_size=16, learning_rate=0.1
    ),
}


def _problem(generator: np.random.Generator, draw: Callable[..., float], fixed: dict[str, Value]) -> CrewsBoundConfig:
    drawn: dict[str, Value] = {
        "presence": tuple(min(draw(0.02, 2), 1.0) for _ in range(0 if "drop_rate" in fixed else fixed["receivers"])),
        "replay_weight": min(draw(0.3, 1.5, 0.1), 1.0),
        "rarity_power": draw(0.3, 3, 0.1),
        "align_strength": draw(0.03, 1, 0.3),
        "align_every": int(draw(1, 30)),
        "start_distance": draw(0.01, 3, 0.2),
        "view_spread": draw(0.03, 3, 0.2),
        "sample_noise": draw(0.01, 1, 0.3),
        "encoder_gain": draw(0.1, 3),
        "gain_spread": draw(0.1, 3),
    }
    config = CrewsBoundConfig(**drawn | fixed)
    most_smoothness = 1 + (config.encoder_gain * (1 + config.gain_spread)) ** 2
    # 0.99 leaves room for the rounding of a draw. One side may be frozen, but never both.
    eta_theta = draw(0.02 / most_smoothness, 0.99 / most_smoothness, 0.2 if fixed.get("learning_rate", 1) else 0)
    eta_theta = fixed.get("encoder_learning_rate", eta_theta)
    eta_phi = draw(0.01 / most_smoothness, 0.495 / most_smoothness, 0.2 if eta_theta else 0)
    return dataclasses.replace(config, **{"learning_rate": eta_phi, "encoder_learning_rate": eta_theta} | fixed)


def random_problems(count: int, seed: int = 0, **fixed: Value) -> list[CrewsBoundConfig]:
    """Quadratics with random shapes, presence, replay and alignment, for one batched call.

    Their step sizes meet the corrected bound's conditions. The settings in `fixed` are not drawn.
    """
    return drawn_problems(_problem, count, seed, {"rounds": 100, "receivers": 3, "repeats": 8} | fixed)
