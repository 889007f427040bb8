"""The rounds to 97% on MNIST of McMahan and others (arXiv 1602.05629), with their 2NN, one epoch and batches of 10.

As there, the step size of each cell is the one that gets there first. It is chosen on a seed that is not reported.
"""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import pandas as pd
import xarray as xr
from absl import flags

import sweep_jax
from experiments.fl import study
from experiments.fl.cost import interval
from fl_jax import FLConfig

RATES = (0.02, 0.05, 0.1, 0.2)
CELLS: dict[str, tuple[int, dict[str, Any]]] = {  # the published rounds, and the settings with our limit on the rounds
    "iid": (87, {"clients": 10, "rounds": 120}),
    "iid_one": (316, {"clients": 1, "rounds": 600, "eval_every": 5}),
    "shards": (664, {"clients": 10, "partition": "shards", "rounds": 700}),
    "shards_one": (3275, {"clients": 1, "partition": "shards", "rounds": 5000, "eval_every": 5}),
}


class TwoNN(nn.Module):
    variance: float = 1.0  # of the first weights, times a layer's inputs

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        initial = nn.initializers.variance_scaling(self.variance, "fan_in", "truncated_normal")
        dense = functools.partial(nn.Dense, kernel_init=initial)
        x = nn.relu(dense(200)(x.reshape(len(x), -1)))
        return dense(10)(nn.relu(dense(200)(x)))


def rounds_of(results: xr.Dataset) -> np.ndarray:
    """(run,), and infinite for a run that never got there."""
    return np.nan_to_num(results["rounds_to_target"].values.astype(float), nan=np.inf)


def main() -> None:
    base = FLConfig(
        dataset="mnist",
        data_dir=study.FLAGS.data_dir,
        standardise=study.FLAGS.standardise,
        model=TwoNN(study.FLAGS.variance),
        scheme="ideal",
        population=100,
        local_epochs=1,
        batch_size=10,
        eval_every=1,
        target_accuracy=0.97,
    )
    rows = []
    for name in study.FLAGS.cells:
        theirs, settings = CELLS[name]
        cell = dataclasses.replace(base, **settings | ({"rounds": study.FLAGS.rounds} if study.FLAGS.rounds else {}))
        tried = study.train(sweep_jax.grid(cell, learning_rate=RATES, seed=study.TUNING_SEED), "tuning")
        rate = RATES[rounds_of(tried).argmin()]
        ours = rounds_of(study.train(sweep_jax.grid(cell, learning_rate=rate, seed=range(study.FLAGS.seeds))))
        missed = np.count_nonzero(np.isinf(ours))
        found = f"{missed} seeds need over {cell.rounds}" if missed else interval(ours)
        rows.append((name, theirs, found, rate, ", ".join(f"{each:g}" for each in rounds_of(tried))))
    columns = ["cell", "published", "ours", "step size", f"the tuning seed at {', '.join(map(str, RATES))}"]
    study.publish("McMahan and others", pd.DataFrame(rows, columns=columns), f"MNIST, {study.FLAGS.seeds} seeds")


if __name__ == "__main__":
    flags.DEFINE_multi_enum("cells", list(CELLS), list(CELLS), "Ten clients a round, or one; iid, or two shards each.")
    flags.DEFINE_bool("standardise", False, "Standardise the pixels, which otherwise go from 0 to 1.")
    flags.DEFINE_float("variance", 1.0, "Of the first weights, over that of Flax. PyTorch has a third.", 1e-3, 10)
    study.run(main, __doc__, "mcmahan", sizes=False)
