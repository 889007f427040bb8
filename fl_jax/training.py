"""Federated classification over the wireless downlink, as the sweep engine runs it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fl_jax import checks
from fl_jax.algorithm import train_round
from fl_jax.classifier import accuracy, all_logits, classification, classifier, parameter_count
from fl_jax.config import FLConfig
from fl_jax.data.dataset import Dataset
from fl_jax.data.sources import load_dataset
from fl_jax.downlink import wireless
from fl_jax.learning.metrics import METRICS
from fl_jax.learning.partitions import Shares, shares_of
from fl_jax.phy.scheduling import SCHEDULERS, population
from fl_jax.phy.symbols import symbol_count
from fl_jax.state import RoundRecord, State, initial_state
from fl_jax.trials import TRIALS
from sweep_jax import Algorithm
from sweep_jax.algorithm import built_in
from sweep_jax.parts.metrics import at_evaluation
from sweep_jax.parts.scope import Scope, States, initial_states, joined
from sweep_jax.precision import products_in
from sweep_jax.types import Metrics

if TYPE_CHECKING:
    import xarray as xr

_SLOT_BASE = 2**24
_ALMOST_ALL = 0.9


class Run(NamedTuple):
    state: State
    shares: Shares
    interleaver: jax.Array
    slots: jax.Array  # (2,) the airtime so far, in digits of base 2^24, as one int32 would overflow
    parts: States = {}  # of the scheduler and the extra metrics


def init(config: FLConfig, data: Dataset, key: jax.Array) -> Run:
    model_key, partition_key, interleaver_key = jax.random.split(key, 3)
    devices = population(config).devices
    theta = classifier(config, data).init(model_key)
    return Run(
        initial_state(config, theta, devices, wireless.devices_that_miss(config)),
        shares_of(config, data, devices, partition_key),
        wireless.draw_interleaver(config, len(theta), interleaver_key),
        jnp.zeros(2, int),
        initial_states(config, [SCHEDULERS, METRICS], theta=theta, devices=devices),
    )


def advance(config: FLConfig, data: Dataset, run: Run, key: jax.Array, t: jax.Array) -> tuple[Run, RoundRecord]:
    """One round, with all its diagnostics."""
    problem, parts = classification(config, data, run.shares), Scope(config, run.parts, key, t=t)
    with products_in(config.precision):
        downlink = wireless.wireless(config, run.interleaver, parts)
        state, record = train_round(config, problem, downlink, run.state, key, t)
        extra = parts.call(METRICS, state, record._replace(metrics={}))
    carry, low = jnp.divmod(run.slots[1] + record.slots, _SLOT_BASE)
    run = run._replace(state=state, slots=jnp.stack([run.slots[0] + carry, low]), parts=parts.states)
    return run, record._replace(metrics=joined(joined(record.metrics, parts.metrics), extra))


def step(config: FLConfig, data: Dataset, run: Run, key: jax.Array, t: jax.Array) -> tuple[Run, Metrics]:
    run, record = advance(config, data, run, key, t)
    standard = {
        "train_loss": jnp.sum(record.weights * record.each.loss),
        "round_cost": record.slots / len(run.interleaver),
        "realised_overhead": record.overhead,
        "erased_share": jnp.mean(record.each.missed) if wireless.devices_that_miss(config) else 0.0,
    }
    return run, joined(standard, record.metrics)


def evaluate(config: FLConfig, data: Dataset, run: Run, key: jax.Array) -> Metrics:
    sets, theta = {"test_accuracy": data.test, "validation_accuracy": data.validation}, run.state.theta
    with products_in(config.precision):
        metrics = {name: accuracy(config, data, held, theta) for name, held in sets.items() if held is not None}
        extra = at_evaluation(METRICS, config, lambda: all_logits(config, data, data.test, theta), data.test.label)
    return joined(metrics | {"slots_high": run.slots[0], "slots": run.slots[1]}, extra)


def finish(config: FLConfig, data: Dataset, curves: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """`cost` is the airtime so far over s T, what the symbols alone would take in the whole run."""
    slots = curves.pop("slots_high") * _SLOT_BASE + curves["slots"]
    return curves | {"slots": slots, "cost": slots / (symbol_count(parameter_count(config, data)) * config.rounds)}


def caveats(config: FLConfig, data: Dataset, curves: Mapping[str, np.ndarray]) -> Iterator[str]:
    if curves["erased_share"][-1] > _ALMOST_ALL:
        yield (
            f"Over {_ALMOST_ALL:.0%} of the broadcast was erased (erased_share), so the server was hardly heard. "
            "The accuracy is that of devices that train on their own, and says little about the downlink."
        )
    if data.client is not None and config.partition != "given" and isinstance(config.partition, str):
        yield f"The data's array client is not used with --partition={config.partition}."


def _write_report(results: "xr.Dataset", folder: Path) -> None:
    from fl_jax.report import write_report  # pandas and matplotlib are slow to import

    write_report(results, folder)


FL = built_in(
    Algorithm(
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
        caveats=caveats,
        report=_write_report,
        cpu_options={
            "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
            "xla_cpu_prefer_vector_width": 512,  # where the CPU has it
        },
        ceilings={"train_loss": 1e4},
        trials=TRIALS,
    )
)
