"""Naming settings and their values as a user types them, and keeping the runs that have them."""

import difflib
from collections.abc import Iterable, Sequence

import xarray as xr

from sweep_jax.errors import InputError
from sweep_jax.reports import metrics
from sweep_jax.reports.summary import StoredValue
from sweep_jax.store.listing import joined_notes


def one_of(flag: str, name: str, known: Sequence[str]) -> str:
    if name not in known:
        raise InputError(f"{flag}: these results have no {name} for it; they offer {', '.join(known) or 'nothing'}.")
    return name


def metric_of(results: xr.Dataset, metric: str | None, known: Sequence[str]) -> str:
    """The metric that was asked for, or else the first score. Some run must measure it."""
    measured, is_sound = metrics.measured_curves(results), metrics.is_sound(results)
    metric = metric or measured[0]
    one_of(flag := f"--metric={metric}", metric, known)
    if is_sound.any() and not metrics.has_value(results, metric)[is_sound].any():
        raise InputError(f"{flag}: these runs do not measure {metric}. They have {', '.join(measured)}.")
    return metric


def matches(text: object, value: StoredValue) -> bool:
    """Whether `text` spells a stored value, in any letter case or form of a number. A part's version is optional."""
    typed, stored = str(text).strip().lower(), str(value).lower()
    if typed in (stored, stored.partition("#")[0]) or (typed, stored) == ("none", "nan"):
        return True
    try:
        return not isinstance(value, str | bool) and float(typed) == value
    except ValueError:
        return False


def value_in(flag: str, text: object, values: Iterable[StoredValue]) -> StoredValue:
    """The value of a setting that the user typed, as it is stored."""
    distinct = list({str(value): value for value in values}.values())
    found = [value for value in distinct if matches(text, value)]
    exact = [value for value in found if "#" not in str(value)]
    if exact or len(found) == 1:
        return (exact or found)[0]
    nearest = difflib.get_close_matches(str(text), list(map(str, distinct)), n=10, cutoff=0)
    raise InputError(f"{flag}: no run has the value {text!r}; there are {', '.join(nearest)}.")


def keep(results: xr.Dataset, only: Iterable[tuple[str, Sequence[object]]]) -> xr.Dataset:
    """The runs that, for each setting, have one of its wanted values or ignore it."""
    for name, wanted in only:
        flag = f"--only={name}={','.join(map(str, wanted))}"
        column = results[one_of(flag, name, results.attrs["settings"].split())].values.tolist()
        chosen = {str(value_in(flag, text, column)) for text in wanted}
        runs = zip(column, results["ignored"].values, strict=True)
        results = results.isel(run=[str(value) in chosen or name in ignored.split() for value, ignored in runs])
        results = results.assign_attrs(note=joined_notes(results["note"].values))
    if not results.sizes["run"]:
        raise InputError("--only: no run has all of these values.")
    return results
