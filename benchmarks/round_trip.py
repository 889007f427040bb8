"""Time a round with an uplink, a delay line, a buffer or 10,000 devices, beside the default one.

    python -m benchmarks.round_trip --mnist=data/mnist

Each time is that of one run's rounds and evaluations after the first ten, as the best of some tries taken in turn.
"""

import dataclasses
import time

import jax
import numpy as np
import pandas as pd
from absl import flags

from fl_jax import FL, FLConfig
from sweep_jax.commands import terminal
from sweep_jax.commands.program import run_program
from sweep_jax.engine import compiler, segment
from sweep_jax.engine.groups import Group, Shape
from sweep_jax.engine.plan import plan_runs

FLAGS = flags.FLAGS
flags.DEFINE_string("mnist", None, "The folder of MNIST's files; without it they are downloaded.")
flags.DEFINE_list("models", ["cnn", "mlp"], "The models to time.")
flags.DEFINE_integer("tries", 5, "Segments of ten rounds for each setting.", lower_bound=1)

ROUNDS = 10
OVER_TDL = {"population": 50, "fading": "tdl_a", "uplink": "analog", "power_control": "optimal"}
CASES: dict[str, dict] = {
    "perfect uplink, 50 devices": {"population": 50},
    "analog uplink": {"population": 50, "uplink": "analog"},
    "optimal power control over TDL-A": OVER_TDL,
    "the same at 120 km/h": OVER_TDL | {"speed_kmh": (120.0,)},
    "a buffer of 10": {"population": 50, "timing": "buffered", "compute_seconds": 0.01, "compute_spread": 0.5},
    "50 of 10,000 devices at random": {"population": 10_000},
    "the best 50 of 10,000 channels": {"population": 10_000, "scheduler": "best_channel"},
}


class Timed:
    """One run, compiled as for a sweep that fills the device."""

    def __init__(self, config: FLConfig) -> None:
        (run,), device = plan_runs(FL, [config]), jax.local_devices()[0]
        group = Group(FL, [run], compiler.Goals(True))
        (start, self._advance), self._sums = group.programs(Shape(1), device), group.empty_sums(1)
        self._inputs = jax.device_put((segment.stack_configs([run.config]), run.source.data), device)
        self._state, self._round = start(*self._inputs), 0

    def segment_seconds(self) -> float:
        first, self._round, began = self._round, self._round + ROUNDS, time.perf_counter()
        advanced = self._advance(*self._inputs, self._state, self._sums, np.int32(first), np.int32(self._round))
        self._state, _, _ = jax.block_until_ready(advanced)
        return time.perf_counter() - began


def main() -> None:
    rows = []
    for model in FLAGS.models:
        base = FLConfig(dataset="mnist", data_dir=FLAGS.mnist, model=model, clients=50)
        runs = [Timed(dataclasses.replace(base, **settings)) for settings in CASES.values()]
        seconds = np.min([[run.segment_seconds() for run in runs] for _ in range(1 + FLAGS.tries)][1:], axis=0)
        for name, each in zip(CASES, seconds, strict=True):
            rows.append(
                {
                    "model": model,
                    "setting": name,
                    "ms a round": round(1e3 * each / ROUNDS, 1),
                    "ratio": round(each / seconds[0], 2),
                }
            )
    terminal.print_table(pd.DataFrame(rows))


if __name__ == "__main__":
    run_program(main, __doc__)
