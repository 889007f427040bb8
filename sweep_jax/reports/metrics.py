"""What is known of a metric: which way it is better, whether runs have it, and what may choose a setting for it."""

import json
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from sweep_jax.errors import InputError, some_of
from sweep_jax.store.status import DIVERGED, TO_TARGET

VALIDATION = "validation_"
_BUILT_IN_DIRECTIONS = {
    "higher": re.compile(
        r"(test|(answered_)?validation|worst_device|answered)_accuracy|(test|answered)_macro_f1"
        r"|(wait_for_last_)?compute_share|present_receivers"
    ),
    "lower": re.compile(
        r"(train|test|validation)_loss|(test|validation|worst_device)_mse|(uplink_|total_)?slots|uplink_bits|(round_)?cost|joules"
        r"|(downlink_|wait_|(wait_for_last_)?wall_)?seconds|(wait_for_last_)?(communication|waiting)_share|realised_overhead"
        r"|(erased|ignored|late)_share|uplink_outage|empty_rate|aggregation_error|(noise|fill_error|drift)_sq"
        rf"|replayed_receivers|staleness|.+{TO_TARGET}"
    ),
}
_LOST_SHARES = re.compile(r"(erased|ignored|late)_share|uplink_outage|empty_rate")


def direction(results: xr.Dataset, metric: str) -> str | None:
    """Whether "higher" or "lower" is better, if that was declared or the metric is one of ours. It is never guessed."""
    return json.loads(results.attrs["better"]).get(metric) or built_in_direction(metric)


def built_in_direction(metric: str) -> str | None:
    return next((way for way, names in _BUILT_IN_DIRECTIONS.items() if names.fullmatch(metric)), None)


def required_direction(results: xr.Dataset, metric: str, flag: str) -> str:
    if way := direction(results, metric):
        return way
    raise InputError(f"{flag}: nothing declares which way {metric} is better. Add --better=higher or --better=lower.")


def is_score(metric: str) -> bool:
    return "accuracy" in metric or metric.endswith(("_mse", "_f1"))


def is_lost_share(metric: str) -> bool:
    """Whether it is a share that never arrived or was not used. A large one changes what a score means."""
    return bool(_LOST_SHARES.fullmatch(metric))


def is_share(metric: str) -> bool:
    """Whether its name says that it lies between 0 and 1."""
    return metric.endswith(("accuracy", "_f1", "_share")) or is_lost_share(metric)


def curve_names(results: xr.Dataset) -> list[str]:
    """The metrics that have curves, with scores first."""
    return scores_first(str(name) for name, variable in results.data_vars.items() if "round" in variable.dims)


def scores_first(names: Iterable[str]) -> list[str]:
    return sorted(
        names, key=lambda name: (name not in ("test_accuracy", "test_mse"), not is_score(name), "loss" not in name)
    )


def number_names(results: xr.Dataset) -> list[str]:
    """The metrics that have a final number."""
    singles = [
        str(name) for name, each in results.data_vars.items() if each.dims == ("run",) and each.dtype.kind in "if"
    ]
    return [*curve_names(results), *singles]


def to_target(results: xr.Dataset) -> list[str]:
    """What runs with a `target_accuracy` spent to reach it, with the rounds first."""
    names = [name for name in number_names(results) if name.endswith(TO_TARGET)]
    return names[:1] + [name for name in names[1:] if has_value(results, name).any()]


def is_sound(runs: xr.Dataset | pd.DataFrame) -> np.ndarray:
    """(run,): whether it has not diverged. It may still have been cut short."""
    return np.asarray(runs["status"].values != DIVERGED)


def has_value(results: xr.Dataset, name: str) -> np.ndarray:
    """(run,): whether a run has this metric at any evaluation. One that did not diverge may still lack it."""
    known = results[name].notnull().broadcast_like(results["run"]).transpose("run", ...).values
    return np.asarray(known.reshape(len(known), -1).any(axis=1))


def _lacks(results: xr.Dataset, name: str) -> np.ndarray:
    return is_sound(results) & ~has_value(results, name)


def measured_curves(results: xr.Dataset) -> list[str]:
    """The curves that some run has which did not diverge, and at least one."""
    names = curve_names(results)
    return [name for name in names if has_value(results, name)[is_sound(results)].any()] or names[:1]


def is_spent(results: xr.Dataset, name: str) -> bool:
    """Whether a curve rises in every run, as something that is used up does."""
    return all((np.diff(curve[np.isfinite(curve)]) > 0).all() for curve in np.atleast_2d(results[name].values))


def require_in_every_run(results: xr.Dataset, flag: str, curve: str) -> None:
    """Refuse an x-axis on which some runs have no place, since they would drop out of the comparison unseen."""
    lacks = _lacks(results, curve)
    if not lacks.any():
        return
    shared = [name for name in measured_curves(results) if not _lacks(results, name).any() and not is_score(name)]
    others = ", ".join(["round", *(name for name in shared if is_spent(results, name))])
    has = has_value(results, curve)
    if not has.any():
        raise InputError(f"{flag}: these runs do not measure {curve}. Use one of {others}.")
    only = "--only"
    for name in results.attrs["settings"].split():
        kept, dropped = (dict.fromkeys(map(str, results[name].values[which])) for which in (has, lacks))
        if not kept.keys() & dropped.keys():
            only = f"--only={name}={some_of(kept).replace(', ', ',')}"
            break
    raise InputError(
        f"{flag}: {lacks.sum():,} of the {len(lacks):,} runs do not measure {curve}. "
        f"Keep the others with {only}, or use one of {others}."
    )


def validation_of(results: xr.Dataset, metric: str) -> str | None:
    """The same metric on validation data, if every run that did not diverge has it."""
    name = VALIDATION + metric.removeprefix("test_").removeprefix(VALIDATION)
    return name if name in results.data_vars and not _lacks(results, name).any() else None
