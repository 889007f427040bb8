"""A search of 32 trials beside a grid of 128 runs over the same ranges, by validation accuracy on built-in data.

python -m benchmarks.search
"""

import functools
from typing import Any

import numpy as np
import pandas as pd
from absl import flags

from crews_jax import CREWS, CrewsConfig
from fl_jax import FL, FLConfig
from sweep_jax import Algorithm, grid, sweep
from sweep_jax.commands.program import run_program
from sweep_jax.reports.publication import markdown_table
from sweep_jax.reports.summary import final_table
from sweep_jax.search.trials import OBJECTIVE, Range, search

FLAGS = flags.FLAGS
flags.DEFINE_integer("searches", 5, "Searches, each with another seed.", lower_bound=1)

GRID_POINTS = (8, 4, 4)


def compare(algorithm: Algorithm, base: Any, **space: Range) -> dict[str, str]:
    train = functools.partial(sweep, algorithm, data=algorithm.load(base) if algorithm.load else None)
    axes = {
        name: (np.geomspace if ends.log else np.linspace)(ends.low, ends.high, points)
        for (name, ends), points in zip(space.items(), GRID_POINTS, strict=True)
    }
    scores = final_table(train(grid(base, **axes)))[OBJECTIVE]
    best = [search(train, [base], space, len(scores) // 4, 4, seed)[0].score for seed in range(FLAGS.searches)]
    return {
        "sweep": algorithm.name,
        "grid: median": f"{scores.median():.4f}",
        "grid: best": f"{scores.max():.4f}",
        "search: mean best": f"{np.mean(best):.4f}",
        "each search": " ".join(f"{score:.4f}" for score in best),
    }


def main() -> None:
    federated = compare(
        FL,
        FLConfig(partition="dirichlet", rounds=10, validation_fraction=0.2),
        learning_rate=Range(1e-3, 3, log=True),
        server_learning_rate=Range(0.1, 10, log=True),
        local_steps=Range(1, 10),
    )
    sensing = compare(
        CREWS,
        CrewsConfig(condition="loss", rounds=200, validation_fraction=0.2),
        learning_rate=Range(1e-4, 0.3, log=True),
        weight_decay=Range(1e-3, 3, log=True),
        align_strength=Range(0, 1),
    )
    print(markdown_table(pd.DataFrame([federated, sensing])))


if __name__ == "__main__":
    run_program(main, __doc__)
