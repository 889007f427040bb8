"""Completing a config from its data, and refusing what cannot run. All of it happens on the host."""

import dataclasses

import numpy as np

from fl_jax.classifier import parameter_count
from fl_jax.config import FLConfig
from fl_jax.data.dataset import SMALLEST_IMAGE, Dataset
from fl_jax.downlink.wireless import pilot_gain_of
from fl_jax.learning import server
from fl_jax.phy import scheduling
from fl_jax.phy.power import check_link
from fl_jax.phy.schemes import scheme_of
from fl_jax.phy.settings import MAX_BLOCK_SLOTS
from fl_jax.phy.symbols import symbol_count
from sweep_jax import InputError
from sweep_jax.types import Value

DEFAULT_CLIENTS = 50
DEFAULT_STEPS = 5
MAX_PARAMETERS = 500_000_000
MAX_ROUND_SLOTS = 2**30


def complete(config: FLConfig, data: Dataset) -> FLConfig:
    """Fill in the settings that were left at None."""
    if not isinstance(data, Dataset):
        raise InputError(f"data must come from fl_jax.make_dataset(x, label), not be a {type(data).__name__}.")
    if data.unread_partition and config.partition is None:
        raise InputError(
            f"{config.dataset}: the array {data.unread_partition} looks like a partition, which a random one would "
            "replace. Save each sample's device as an array named client, or ask for a random one with --partition=iid."
        )
    partition = config.partition or ("iid" if data.client is None else "given")
    is_image = len(data.sample_shape) in (2, 3) and min(data.sample_shape[:2]) >= SMALLEST_IMAGE
    defaults: dict[str, Value] = {
        "model": "cnn" if is_image else "mlp",
        "partition": partition,
        "clients": data.clients if partition == "given" and data.clients else DEFAULT_CLIENTS,
        "local_steps": DEFAULT_STEPS if config.local_epochs is None else None,
        "server_learning_rate": server.learning_rate(config),
    }
    chosen = {name: value for name, value in defaults.items() if getattr(config, name) is None}
    return dataclasses.replace(config, **chosen, pilot_gain=pilot_gain_of(config))


def check(config: FLConfig, data: Dataset) -> None:
    """Raise `InputError` for a completed config that cannot run."""
    if config.local_steps is not None and config.local_epochs is not None:
        raise InputError("--local_steps and --local_epochs exclude each other; give one of them.")
    _check_devices(config, data)
    check_downlink(config, _check_model(config, data))


def _check_devices(config: FLConfig, data: Dataset) -> None:
    population, samples = scheduling.population(config), len(data.train.label)
    if population.pool < population.places:
        raise InputError(
            f"--dynamic_pool={population.pool} cannot fill the {population.places} places that "
            f"--clients={config.clients} and --dynamic_fraction={config.dynamic_fraction} leave for dynamic devices."
        )
    if population.pool and not population.places:
        raise InputError(
            f"--dynamic_pool={population.pool}: --clients={config.clients} and --dynamic_fraction="
            f"{config.dynamic_fraction} leave no place for a dynamic device, so its data would never be trained on."
        )
    flags = f"--clients={config.clients}" + (f" with --dynamic_pool={population.pool}" if config.dynamic_pool else "")
    if population.devices > samples:
        raise InputError(f"{flags}: {population.devices:,} devices are more than the {samples:,} training samples.")
    if config.partition == "shards" and population.devices * config.shards_per_client > samples:
        raise InputError(
            f"--shards_per_client={config.shards_per_client} and {flags} need more shards than the {samples:,} "
            "training samples."
        )
    if config.partition == "given" and data.client is None:
        raise InputError("--partition=given needs data with an array named client.")
    if config.partition == "given" and population.devices != data.clients:
        raise InputError(
            f"{flags} makes {population.devices:,} devices, but the data's array client names {data.clients:,} in the "
            "training set. Match them, or divide the data anew with --partition=iid."
        )


def _check_model(config: FLConfig, data: Dataset) -> int:
    if config.model in ("cnn", "resnet18") and len(data.sample_shape) not in (2, 3):
        raise InputError(
            f"--model={config.model} needs images, (height, width) or (height, width, channel), but the samples have "
            f"shape {data.sample_shape}. Use --model=mlp."
        )
    parameters = parameter_count(config, data)
    if parameters > MAX_PARAMETERS:
        raise InputError(f"--model and --width give {parameters:,} parameters; the limit is {MAX_PARAMETERS:,}.")
    return parameters


def check_downlink(config: FLConfig, parameters: int) -> None:
    """Refuse a downlink that cannot carry `parameters` numbers with some pilot period that can be scheduled."""
    population, antennas = scheduling.population(config), config.antennas
    if scheme_of(config).noiseless or not population.places:
        return
    if config.coherence_slots:
        periods = set(scheduling.spread(config.coherence_slots, population.pool).tolist())
        flags = {period: f"--coherence_slots={period}" for period in periods}
    elif config.pilot_overhead > 0:
        flag = f"--pilot_overhead={config.pilot_overhead}"
        if antennas > config.pilot_overhead * MAX_BLOCK_SLOTS:
            raise InputError(f"{flag} needs blocks of more than {MAX_BLOCK_SLOTS:,} slots, the limit. Use 0 for none.")
        flags = {int(scheduling.block_slots(antennas, np.float32(config.pilot_overhead))): flag}
    else:
        return
    for period, flag in sorted(flags.items()):
        check_link(antennas, period, config.snr_db, config.allocation, flag, config)
        if scheme_of(config).defers and symbol_count(parameters) * period > MAX_ROUND_SLOTS * (period - antennas):
            raise InputError(f"{flag} makes a round longer than {MAX_ROUND_SLOTS:,} slots, the limit.")
