"""From a config's data settings to `Views`."""

import dataclasses

import numpy as np

from crews_jax.data.simulator import simulate
from crews_jax.data.trace import read_trace
from crews_jax.data.views import Views, as_text, make_views
from sweep_jax import InputError
from sweep_jax.store import datafile

SYNTHETIC = "synthetic"


class DataSettings:
    """The settings that choose the data. `CrewsConfig` declares and describes them."""

    dataset: str
    data_note: str
    receivers: int | None
    test_fraction: float
    test_users: tuple[str, ...]
    validation_fraction: float
    split_seed: int
    trace: str


def load(config: DataSettings) -> Views:
    """Read or simulate the data that `config` names, with its trace if it has one."""
    if config.dataset.lower() == SYNTHETIC:
        arrays = simulate(config.receivers or 6)
    else:
        arrays = _first_receivers(datafile.read_arrays(config.dataset), config)
    views = make_views(
        arrays["x"],
        arrays["label"],
        test=_of_test_users(arrays, config) if config.test_users else arrays.get("test"),
        present=arrays.get("present"),
        class_names=arrays.get("class_names"),
        test_fraction=config.test_fraction,
        validation_fraction=config.validation_fraction,
        split_seed=config.split_seed,
        note="; ".join(note for note in [*as_text(arrays.get("note", "")), config.data_note] if note),
        source=config.dataset,
    )
    return dataclasses.replace(views, trace=read_trace(config.trace, views.receivers)) if config.trace else views


def _first_receivers(arrays: dict[str, np.ndarray], config: DataSettings) -> dict[str, np.ndarray]:
    if config.receivers is None or arrays["x"].ndim != 4:
        return arrays
    if config.receivers > arrays["x"].shape[1]:
        raise InputError(f"--receivers={config.receivers}: {config.dataset} has only {arrays['x'].shape[1]}.")
    by_receiver = [name for name in ("x", "present") if name in arrays and arrays[name].ndim > 1]
    return arrays | {name: arrays[name][:, : config.receivers] for name in by_receiver}


def _of_test_users(arrays: dict[str, np.ndarray], config: DataSettings) -> np.ndarray:
    if "user" not in arrays:
        raise InputError(f"--test_users: {config.dataset} has no array named user.")
    user = datafile.per_sample(arrays["user"], len(np.atleast_1d(arrays["x"])), f"{config.dataset}: user")
    users = np.array([name.removesuffix(".0") for name in as_text(user)])
    known = sorted(set(users.tolist()))
    if unknown := [name for name in config.test_users if name not in known]:
        raise InputError(f"--test_users: {config.dataset} has no user {unknown[0]}; it has {', '.join(known[:30])}.")
    if set(known) == set(config.test_users):
        raise InputError(f"--test_users names every user of {config.dataset}, which leaves none to train on.")
    return np.isin(users, config.test_users)
