"""Refusing a run that cannot work, before anything is compiled."""

import numpy as np

from crews_jax.config import CrewsConfig
from crews_jax.data.views import Views
from crews_jax.network import availability, latency
from sweep_jax import InputError

MAX_CACHED = 100_000


def check_data(data: object) -> None:
    if not isinstance(data, Views):
        raise InputError(f"data must come from crews_jax.make_views; it is a {type(data).__name__}.")


def check(config: CrewsConfig, data: Views) -> None:
    check_data(data)
    _check_receivers(config, data.receivers)
    if (slots := data.classes * config.cache_depth) > MAX_CACHED:
        raise InputError(
            f"--cache_depth={config.cache_depth} keeps {slots:,} features a receiver; the limit is {MAX_CACHED:,}."
        )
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


def _check_some_arrive(config: CrewsConfig, condition: object, data: Views, prefix: str) -> None:
    least = min([p for p in config.presence or [1 - config.drop_rate] if p > 0], default=1)
    if condition == "bursts" and config.burst_rounds * least < (1 - least) - 1e-9:
        raise InputError(
            f"--burst_rounds={config.burst_rounds}: a link that is down in {1 - least:.0%} of the rounds has "
            f"outages of at least {(1 - least) / least:.3g} rounds on average."
        )
    if condition in ("loss", "bursts") and config.presence and not any(config.presence):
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
