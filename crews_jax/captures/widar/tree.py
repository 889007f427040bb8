"""Finding the recordings in a Widar 3.0 download: raw captures, DFS files or BVP files."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from crews_jax.captures.readers.capture import CaptureError
from crews_jax.captures.recording import Catalogue, Fault, Kind, Recording, natural_order
from crews_jax.captures.widar.gestures import GESTURES, ROOMS, gesture_name
from crews_jax.captures.widar.matlab import matlab_kind
from sweep_jax import InputError

KINDS: tuple[Kind, ...] = ("raw", "dfs", "bvp")  # in order of preference
RECEIVERS = ("1", "2", "3", "4", "5", "6")

_IDS = r"user([a-z0-9]{1,9})-(\d{1,4})-(\d{1,4})-(\d{1,4})-(\d{1,4})"
_NAME = re.compile(_IDS + r"(?:-r([1-6])\.dat|(?:[-_].*)?\.mat)", re.IGNORECASE | re.ASCII)
_DATE = re.compile(r"(?<!\d)2018(?:11|12)\d\d(?!\d)", re.ASCII)

_Files = list[tuple[Path, re.Match[str]]]


def read_widar_tree(root: str | Path, kind: Kind | None = None, date: int | None = None) -> Catalogue:
    """Catalogue the files of one kind under `root`. `date` serves those whose path holds none."""
    root = Path(root).expanduser()
    if not root.is_dir():
        raise InputError(f"--widar_dir={root} is not a folder." + (" Unpack it first." if root.is_file() else ""))
    if date is not None and date not in ROOMS:
        raise InputError(f"--date={date}: Widar 3.0 has the dates {', '.join(map(str, ROOMS))}.")
    found, misnamed = _files_by_kind(root.absolute())
    kind = kind or next((kind for kind in KINDS if found[kind]), None)
    if kind is None or not found[kind]:
        raise InputError(
            f"--widar_dir={root} holds no {kind or 'Widar'} files, which have names like user1-1-1-1-1-r1.dat or "
            "user1-1-1-1-1-*.mat. Unpack the archives, or list other captures in a --manifest."
        )
    warnings = [
        f"Its {other} files ({len(found[other]):,}) are not used; --widar_kind={other} takes them instead."
        for other in KINDS
        if other != kind and found[other]
    ]
    suffix = ".dat" if kind == "raw" else ".mat"
    faults = [Fault("", "", str(path), "not named as Widar's are") for path in misnamed if path.suffix == suffix]

    dates = {folder: _date_in(folder) or date for folder in {path.parent for path, _ in found[kind]}}
    if None in dates.values():
        if len(dates) > 1:
            undated = min(folder for folder in dates if dates[folder] is None)
            raise InputError(
                f"{undated} has no date such as 20181109 in its path, and gesture ids differ between dates. "
                "Keep the download's folder names, or give --date."
            )
        warnings.append("The path holds no date, so classes are named by gesture id. Give --date for their names.")

    recordings = _group(found[kind], dates, kind, faults)
    by_id = sorted({recording.label for recording in recordings} - set(GESTURES), key=natural_order)
    return Catalogue(kind, recordings, RECEIVERS, (*GESTURES, *by_id), tuple(faults), tuple(warnings))


def _group(files: _Files, dates: dict[Path, int | None], kind: Kind, faults: list[Fault]) -> list[Recording]:
    """Gather files into recordings, and add to `faults` those that belong to none."""
    described: dict[str, tuple[str, dict[str, int | str]]] = {}
    paths: dict[str, list[str | None]] = {}
    for path, match in files:
        date, user = dates[path.parent], match[1].upper().lstrip("0") or "0"
        gesture, location, orientation, repetition = map(int, match.group(2, 3, 4, 5))
        name = (f"{date}/" if date else "") + f"user{user}-{gesture}-{location}-{orientation}-{repetition}"
        label = gesture_name(date, user, gesture) if date else f"gesture_id_{gesture}"
        if label is None:
            cause = f"Widar lists no gesture {gesture} for user {user} on {date}"
            faults.append(Fault(name, match[6] or "", str(path), cause))
            continue
        facts: dict[str, int | str] = {"date": date, "room": ROOMS[date]} if date else {}
        facts |= {"user": user, "location": location, "orientation": orientation, "repetition": repetition}
        described[name] = label, facts
        slots, slot = paths.setdefault(name, [None] * (len(RECEIVERS) if kind == "raw" else 1)), int(match[6] or 1) - 1
        if slots[slot]:
            faults.append(Fault(name, match[6] or "", str(path), f"a second copy of {slots[slot]}"))
        else:
            slots[slot] = str(path)
    return [
        Recording(name, described[name][0], tuple(paths[name]), described[name][1])
        for name in sorted(paths, key=natural_order)
    ]


def _files_by_kind(root: Path) -> tuple[dict[Kind, _Files], list[Path]]:
    found: dict[Kind, _Files] = {kind: [] for kind in KINDS}
    misnamed, undecided = [], []
    for folder, names in _walk(root, frozenset()):
        matlab: _Files = []
        for name in names:
            if match := _NAME.fullmatch(name):
                (found["raw"] if match[6] else matlab).append((folder / name, match))
            else:
                misnamed.append(folder / name)
        if kind := _kind_of_folder(matlab):
            found[kind] += matlab
        else:
            undecided += matlab
    found["dfs" if found["dfs"] else "bvp"] += undecided  # to be named as faults
    return found, misnamed


def _kind_of_folder(files: _Files) -> Kind | None:
    for path, _ in files:
        with contextlib.suppress(CaptureError):
            return matlab_kind(path)
    return None


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its visible files, in order. Links are followed, as dates often sit on other disks."""
    if (real := folder.resolve()) in ancestors:
        return
    with os.scandir(folder) as listing:
        entries = sorted((entry.name, entry.is_dir()) for entry in listing if not entry.name.startswith("."))
    yield folder, [name for name, is_folder in entries if not is_folder]
    for name, is_folder in entries:
        if is_folder:
            yield from _walk(folder / name, ancestors | {real})


def _date_in(folder: Path) -> int | None:
    dates = _DATE.findall(str(folder)) or _DATE.findall(str(folder.resolve()))
    return int(dates[-1]) if dates else None
