"""Federated classification over the wireless downlink, as the sweep engine runs it."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fl_jax import checks
from fl_jax.algorithm import train_round
from fl_jax.classifier import accuracy, classification, classifier
from fl_jax.config import FLConfig
from fl_jax.data.dataset import Dataset
from fl_jax.data.sources import load_dataset
from fl_jax.downlink import wireless
from fl_jax.learning.partitions import PARTITIONS, Shares
from fl_jax.phy.scheduling import population
from fl_jax.phy.symbols import symbol_count
from fl_jax.state import RoundRecord, State, initial_state
from sweep_jax import Algorithm
from sweep_jax.precision import products_in

_SLOT_BASE = 2**24


class Run(NamedTuple):
    state: State
    shares: Shares
    interleaver: jax.Array
    slots: jax.Array  # (2,) the airtime so far, in digits of base 2^24, as one int32 would overflow


def init(config: FLConfig, data: Dataset, key: jax.Array) -> Run:
    model_key, partition_key, interleaver_key = jax.random.split(key, 3)
    devices = population(config).devices
    theta = classifier(config, data).init(model_key)
    return Run(
        initial_state(config, theta, devices, wireless.devices_that_miss(config)),
        PARTITIONS[str(config.partition)](config, data, devices, partition_key),
        wireless.draw_interleaver(config, len(theta), interleaver_key),
        jnp.zeros(2, int),
    )


def advance(config: FLConfig, data: Dataset, run: Run, key: jax.Array, t: jax.Array) -> tuple[Run, RoundRecord]:
    """One round, with all its diagnostics."""
    problem = classification(config, data, run.shares)
    with products_in(config.precision):
        state, record = train_round(config, problem, wireless.wireless(config, run.interleaver), run.state, key, t)
    carry, low = jnp.divmod(run.slots[1] + record.slots, _SLOT_BASE)
    return run._replace(state=state, slots=jnp.stack([run.slots[0] + carry, low])), record


def step(config: FLConfig, data: Dataset, run: Run, key: jax.Array, t: jax.Array) -> tuple[Run, dict[str, Any]]:
    run, record = advance(config, data, run, key, t)
    return run, {
        "train_loss": jnp.sum(record.weights * record.each.loss),
        "round_cost": record.slots / len(run.interleaver),
        "realised_overhead": record.overhead,
    }


def evaluate(config: FLConfig, data: Dataset, run: Run, key: jax.Array) -> dict[str, jax.Array]:
    sets = {"test_accuracy": data.test, "validation_accuracy": data.validation}
    with products_in(config.precision):
        metrics = {
            name: accuracy(config, data, held, run.state.theta) for name, held in sets.items() if held is not None
        }
    return metrics | {"slots_high": run.slots[0], "slots": run.slots[1]}


def finish(config: FLConfig, data: Dataset, curves: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """`cost` is the airtime so far over s T, what the symbols alone would take in the whole run."""
    slots = curves.pop("slots_high") * _SLOT_BASE + curves["slots"]
    return curves | {"slots": slots, "cost": slots / (symbol_count(classifier(config, data).size) * config.rounds)}


def _write_report(results: Any, folder: Path) -> None:
    from fl_jax.report import write_report  # pandas and matplotlib are slow to import

    write_report(results, folder)


FL = Algorithm(
    name="fl-sweep",
    config=FLConfig,
    init=init,
    step=step,
    evaluate=evaluate,
    load=load_dataset,
    complete=checks.complete,
    check=checks.check,
    model=lambda run: {"theta": run.state.theta},
    finish=finish,
    report=_write_report,
    cpu_options={
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
        "xla_cpu_prefer_vector_width": 512,  # where the CPU has it
    },
    ceilings={"train_loss": 1e4},
)
