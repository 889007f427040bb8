"""Naming settings and their values as a user types them, and keeping the runs that have them."""

import difflib
from collections.abc import Iterable, Sequence

import xarray as xr

from sweep_jax.errors import InputError
from sweep_jax.store.listing import joined_notes
from sweep_jax.types import Value


def one_of(flag: str, name: str, known: Sequence[str]) -> str:
    if name not in known:
        raise InputError(f"{flag}: these results have no {name} for it; they offer {', '.join(known) or 'nothing'}.")
    return name


def matches(text: object, value: Value) -> bool:
    """Whether `text` spells a stored value, in any letter case or form of a number. A part's version is optional."""
    typed, stored = str(text).strip().lower(), str(value).lower()
    if typed in (stored, stored.partition("#")[0]) or (typed, stored) == ("none", "nan"):
        return True
    try:
        return not isinstance(value, str | bool) and float(typed) == value
    except ValueError:
        return False


def value_in(flag: str, text: object, values: Iterable[Value]) -> Value:
    """The value of a setting that the user typed, as it is stored."""
    distinct = list({str(value): value for value in values}.values())
    found = [value for value in distinct if matches(text, value)]
    exact = [value for value in found if "#" not in str(value)]
    if exact or len(found) == 1:
        return (exact or found)[0]
    nearest = difflib.get_close_matches(str(text), list(map(str, distinct)), n=10, cutoff=0)
    raise InputError(f"{flag}: no run has the value {text!r}; there are {', '.join(nearest)}.")


def keep(results: xr.Dataset, name: str, wanted: Sequence[object]) -> xr.Dataset:
    """The runs that have one of these values, and those that ignore the setting."""
    flag = f"--only={name}={','.join(map(str, wanted))}"
    column = results[one_of(flag, name, results.attrs["settings"].split())].values.tolist()
    chosen = {str(value_in(flag, text, column)) for text in wanted}
    ignored = results["ignored"].values
    kept = results.isel(
        run=[str(value) in chosen or name in names.split() for value, names in zip(column, ignored, strict=True)]
    )
    return kept.assign_attrs(note=joined_notes(kept["note"].values))
