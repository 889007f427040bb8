"""Refusing a run that cannot work, before anything is compiled."""

import functools
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from crews_jax.config import CrewsConfig
from crews_jax.data.views import Views
from crews_jax.methods import networks_of
from crews_jax.models.architecture import Networks
from crews_jax.network import availability, latency
from sweep_jax import InputError


def check(config: CrewsConfig, data: Any) -> None:
    if not isinstance(data, Views):
        raise InputError(f"data must come from crews_jax.make_views; it is a {type(data).__name__}.")
    _check_receivers(config, data.receivers)
    _check_own_objects(config, data)
    _check_some_arrive(config, config.condition, data, "")
    _check_some_arrive(availability.at_test(config)[1], config.test_condition or config.condition, data, "test_")


def _check_receivers(config: CrewsConfig, receivers: int) -> None:
    for name in ("presence", "test_presence", "compute_time", "link_delay"):
        if (given := len(getattr(config, name))) not in (0, 1, receivers):
            raise InputError(f"--{name} has {given} values; give one, or one for each of the {receivers} receivers.")
    if config.relocated_pairs > receivers // 2:
        raise InputError(
            f"--relocated_pairs={config.relocated_pairs}: {receivers} receivers make {receivers // 2} pairs."
        )
    if config.test_presence and config.test_drop_rate is not None:
        raise InputError("--test_presence and --test_drop_rate say the same thing. Give one of them.")


def _check_some_arrive(config: CrewsConfig, condition: Any, data: Views, prefix: str) -> None:
    if condition == "loss" and config.presence and not any(config.presence):
        raise InputError(f"--{prefix}presence is 0 for every receiver, so nothing would ever arrive.")
    if condition == "trace" and data.trace is None:
        cause = "the data given as data= holds none" if config.trace else "--trace names no file"
        raise InputError(f"The condition trace replays measured arrival times, but {cause}.")
    if condition == "trace" and data.trace is not None and np.float32(config.window) < data.trace.arrival.min():
        raise InputError(
            f"--{prefix}window={config.window}: nothing in the trace arrives that soon; "
            f"its earliest arrival_s is {data.trace.arrival.min():.6g}."
        )
    if condition == "deadline" and config.window <= (soonest := min(config.compute_time or [latency.FASTEST])):
        raise InputError(
            f"--{prefix}window={config.window}: nothing would arrive, as the least compute time is {soonest}."
        )


def _check_own_objects(config: CrewsConfig, data: Views) -> None:
    for name in ("encoder", "aggregator"):
        if not isinstance(getattr(config, name), str | nn.Module):
            raise InputError(f"--{name} must be a name, or an instance of a Flax Linen module.")
    for name in ("condition", "test_condition", "optimizer", "loss"):
        if not (isinstance(value := getattr(config, name), str | None) or callable(value)):
            raise InputError(f"--{name} must be a name or a function, not a {type(value).__name__}.")
    if not all(isinstance(choice, str) for choice in (config.encoder, config.aggregator, config.loss)):
        _check_networks(networks_of(config, data), data.receivers, data.view_shape, data.classes)
    for name in ("condition", "test_condition"):
        if callable(process := getattr(config, name)):
            _check_process(name, process, config, data)


@functools.lru_cache(maxsize=32)
def _check_networks(networks: Networks, receivers: int, view_shape: tuple[int, ...], classes: int) -> None:
    """A wrong shape would often broadcast, and train without complaint."""
    encoder, server, z = jax.eval_shape(lambda: networks.init(jax.random.key(0), receivers, view_shape))
    for name, variables in (("encoder", encoder), ("aggregator", server)):
        if mutable := sorted(set(variables) - {"params", "losses"}):
            raise InputError(
                f"--{name} keeps mutable state ({', '.join(mutable)}), which is not trained or aligned. "
                "Use a layer without it, such as GroupNorm in place of BatchNorm."
            )
    present, order = np.ones((receivers, 1), bool), np.arange(receivers)
    logits = jax.eval_shape(networks.fuse, server.get("params", {}), z, present, order)
    if logits.shape != (1, classes):
        raise InputError(f"--aggregator gives logits of shape {logits.shape} for one sample, not (1, {classes}).")
    losses = jax.eval_shape(networks.loss, np.zeros((2, classes), np.float32), np.zeros(2, np.int32))
    if losses.shape != (2,):
        raise InputError(f"--loss gives shape {losses.shape} for two samples; it must give one value for each.")


def _check_process(name: str, process: Any, config: CrewsConfig, data: Views) -> None:
    draw = availability.condition_of(process).draw
    arrivals = jax.eval_shape(lambda config, data, t: draw(config, data, jax.random.key(0), t), config, data, 0)
    for part in ("present", "order"):
        if (shape := getattr(arrivals, part).shape) != (data.receivers,):
            raise InputError(f"--{name} gives {part} of shape {shape}; it must be (receiver,), ({data.receivers},).")
