"""Additions to CREWS, each against the paper's method under straggler reversal.

Each option's settings are chosen on validation data, and it is then paired by seed with the paper's method.
"""

import dataclasses
from typing import Any

import pandas as pd

from experiments.crews.study import Study, percent, run_experiment
from sweep_jax import grid
from sweep_jax.commands.flags import axes_as_flags
from sweep_jax.page import Section

PAPER = "the paper's method"
STRENGTHS = (0.05, 0.5)
# The settings to choose among. The paper's method is tuned too.
OPTIONS: dict[str, dict[str, Any]] = {
    PAPER: {"align_strength": STRENGTHS},
    "receiver embedding": {"identity": True, "align_strength": STRENGTHS},
    "loss on each receiver": {"solo_weight": (0.3, 1.0), "align_strength": STRENGTHS},
    "attention pooling": {"aggregator": "attention", "align_strength": STRENGTHS},
    "alignment by starvation": {"alignment": "starved", "align_strength": STRENGTHS},
    "alignment of the first layers": {"align_layers": (1, 2), "align_strength": STRENGTHS},
}


def train_option(study: Study, axes: dict[str, Any]) -> tuple[dict[str, Any], pd.DataFrame]:
    """The settings with the best mean validation accuracy, and their runs."""
    base = dataclasses.replace(study.base, method="crews", condition="straggler_reversal")
    candidates = grid(base, **axes)
    trials = study.train(config for candidate in candidates for config in grid(candidate, seed=study.tuning_seeds))
    scores = trials["validation_accuracy"].fillna(0).to_numpy().reshape(len(candidates), -1).mean(axis=1)
    best = candidates[scores.argmax()]
    return {name: getattr(best, name) for name in axes}, study.train(grid(best, seed=study.seeds))


def experiment(study: Study) -> list[Section]:
    trained = {name: train_option(study, axes) for name, axes in OPTIONS.items()}
    paper = trained[PAPER][1]["test_accuracy"]
    rows = [
        {
            "option": name,
            "chosen settings": " ".join(axes_as_flags(chosen)),
            "validation (%)": percent(runs["validation_accuracy"]),
            "test (%)": percent(runs["test_accuracy"]),
            "lead (points)": "" if name == PAPER else percent(runs["test_accuracy"] - paper, signed=True),
        }
        for name, (chosen, runs) in trained.items()
    ]
    text = "Means over seeds with 95% intervals. The lead is paired by seed."
    return [Section("options", "Accuracy under straggler reversal", text, pd.DataFrame(rows))]


if __name__ == "__main__":
    run_experiment("options", __doc__, experiment, rounds=2000, seeds=5, tuning_seeds=2)
