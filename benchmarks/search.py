"""A search of 32 trials beside a grid of 128 runs, or beside the same search with --prune, by validation accuracy.

python -m benchmarks.search
python -m benchmarks.search --mnist=data/mnist --widar=data/widar3_views.npz

The first compares with the grid, on built-in data. The second compares with pruning, on the sets that it is given.
Both searches write a result folder, and neither time includes compiling. The full one evaluates a run only at its end.
"""

import dataclasses
import functools
import tempfile
import time
from typing import Any

import numpy as np
import pandas as pd
from absl import flags

from crews_jax import CREWS, CrewsConfig
from fl_jax import FL, FLConfig
from sweep_jax import Algorithm, RunConfig, grid, sweep
from sweep_jax.commands.program import run_program
from sweep_jax.reports.publication import markdown_table
from sweep_jax.reports.summary import final_table
from sweep_jax.search.halving import SHARES
from sweep_jax.search.trials import OBJECTIVE, Range, search
from sweep_jax.store.folder import ResultFolder

FLAGS = flags.FLAGS
flags.DEFINE_integer("searches", 5, "Searches, each with another seed.", lower_bound=1)
flags.DEFINE_integer("first_seed", 0, "The seed of the first.", lower_bound=0)
flags.DEFINE_string("mnist", None, "The folder of MNIST's files.")
flags.DEFINE_string("widar", None, "The training file widar3_views.")

GRID_POINTS = (8, 4, 4)
FL_SPACE = {
    "learning_rate": Range(1e-3, 3, log=True),
    "server_learning_rate": Range(0.1, 10, log=True),
    "local_steps": Range(1, 10),
}
CREWS_SPACE = {
    "learning_rate": Range(1e-4, 0.3, log=True),
    "weight_decay": Range(1e-3, 3, log=True),
    "align_strength": Range(0, 1),
}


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


def with_and_without_pruning(algorithm: Algorithm, base: RunConfig, **space: Range) -> pd.DataFrame:
    """A row for each seed, which seeds both the runs and the sampler."""
    assert algorithm.load
    data = algorithm.load(base)
    quiet = dataclasses.replace(algorithm, load=lambda config: data, report=lambda results, folder: None)

    def timed(seed: int, prunes: bool, rounds: int = base.rounds, trials: int = 32) -> tuple[float, float]:
        config = dataclasses.replace(
            base, seed=seed, rounds=rounds, eval_every=int(rounds * SHARES[0 if prunes else -1])
        )
        with tempfile.TemporaryDirectory() as out:
            train, began = functools.partial(sweep, quiet, out=out), time.perf_counter()
            best = search(train, [config], space, trials, 4, seed, ResultFolder(out).prune if prunes else None)[0]
            return 100 * best.score, time.perf_counter() - began

    for prunes in (False, True):
        timed(0, prunes, rounds=16, trials=4)
    seeds = range(FLAGS.first_seed, FLAGS.first_seed + FLAGS.searches)
    columns = ["full: best (%)", "full: seconds", "pruned: best (%)", "pruned: seconds"]
    table = pd.DataFrame([[*timed(seed, False), *timed(seed, True)] for seed in seeds], list(map(str, seeds)), columns)
    table.loc["mean"] = table.mean()
    table["points lost"], table["share of the time"] = (
        table[columns[0]] - table[columns[2]],
        table[columns[3]] / table[columns[1]],
    )
    return table.round(2).reset_index(names=f"{algorithm.name}, seed")


def main() -> None:
    if FLAGS.mnist:
        federated = FLConfig(
            dataset="mnist",
            data_dir=FLAGS.mnist,
            model="mlp",
            partition="dirichlet",
            rounds=160,
            validation_fraction=0.2,
        )
        print(markdown_table(with_and_without_pruning(FL, federated, **FL_SPACE)))
    if FLAGS.widar:
        sensing = CrewsConfig(dataset=FLAGS.widar, condition="loss", rounds=3200, validation_fraction=0.2)
        print(markdown_table(with_and_without_pruning(CREWS, sensing, **CREWS_SPACE)))
    if not FLAGS.mnist and not FLAGS.widar:
        federated = FLConfig(partition="dirichlet", rounds=10, validation_fraction=0.2)
        sensing = CrewsConfig(condition="loss", rounds=200, validation_fraction=0.2)
        print(
            markdown_table(pd.DataFrame([compare(FL, federated, **FL_SPACE), compare(CREWS, sensing, **CREWS_SPACE)]))
        )


if __name__ == "__main__":
    run_program(main, __doc__)
