"""The check of the bounds, as the sweep engine sees it."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from fl_jax import checks
from fl_jax.bounds import claims, measurement, quadratic
from fl_jax.bounds.config import FLBoundConfig, is_wireless, on_network, training_config
from fl_jax.bounds.presets import PRESETS
from fl_jax.config import FLConfig
from fl_jax.data.dataset import Samples
from fl_jax.data.sources import load_dataset
from sweep_jax import Algorithm, InputError
from sweep_jax.bounds.verdicts import LOCAL_ESTIMATES

DEFAULT_CLIENTS = 10


def load(config: FLBoundConfig) -> Any:
    if not on_network(config):
        return quadratic.Pattern(np.bool_(config.problem == "fixed_mask"))
    data = load_dataset(FLConfig(dataset=config.dataset, data_dir=config.data_dir))
    order = np.random.default_rng(0).permutation(len(data.train.label))
    rows = order[: config.samples]
    if data.client is not None:  # every device keeps a sample
        rows = np.union1d(rows, order[np.unique(data.client[order], return_index=True)[1]])
    kept = Samples(data.train.x[rows], data.train.label[rows])
    note = f"{data.note or Path(config.dataset).name}; {len(rows):,} training samples; {LOCAL_ESTIMATES}"
    client = None if data.client is None else data.client[rows]
    return dataclasses.replace(data, train=kept, test=kept, client=client, note=note)


def complete(config: FLBoundConfig, data: Any) -> FLBoundConfig:
    if not on_network(config):
        return config
    chosen = checks.complete(training_config(config), data)
    clients = config.clients or (chosen.clients if chosen.partition == "given" else DEFAULT_CLIENTS)
    return dataclasses.replace(config, model=chosen.model, partition=chosen.partition, clients=clients)


def check(config: FLBoundConfig, data: Any) -> None:
    training = training_config(config)
    if on_network(config):
        checks.check(training if is_wireless(config) else dataclasses.replace(training, scheme="ideal"), data)
    elif not isinstance(data, quadratic.Pattern):
        raise InputError(f"--problem={config.problem} makes its own data. Use network for yours.")
    elif config.clients is None:
        raise InputError(f"--clients=none: --problem={config.problem} needs a number.")
    elif is_wireless(config):
        checks.check_downlink(training, config.dimension)


def report(results: Any, folder: Path) -> None:
    from sweep_jax.bounds.report import write_report

    write_report(results, folder, claims.TITLES, PRESETS)


FL_BOUND = Algorithm(
    name="fl-bound",
    config=FLBoundConfig,
    init=measurement.init,
    step=measurement.step,
    evaluate=measurement.evaluate,
    load=load,
    complete=complete,
    check=check,
    finish=claims.verdicts,
    report=report,
    float64=True,
)
