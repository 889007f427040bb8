"""The settings that lead while a sweep trains. It is a glance at unfinished runs, and no result."""

import heapq
import math
import statistics
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sweep_jax.commands.flags import flag_text
from sweep_jax.commands.terminal import Row
from sweep_jax.store.listing import Run
from sweep_jax.store.status import DIVERGED
from sweep_jax.types import Json

SHOWN = 5
_REPLICATES = ("seed", "fold")


class _Latest(NamedTuple):
    round: int
    values: dict[str, float]  # of the scores and losses; none if the run diverged


class Leaders:
    """A `Watcher`. A setting's row has the means over those of its runs that have come furthest.

    Args:
        swept: The settings that name a row.
    """

    def __init__(self, swept: Iterable[str]) -> None:
        self._swept = [name for name in swept if name not in _REPLICATES]
        self._latest: dict[tuple[str, ...], dict[str, _Latest]] = {}
        self._rows: dict[tuple[str, ...], tuple[tuple[bool, float], Row]] = {}

    def __call__(self, run: Run, record: Mapping[str, Json]) -> None:
        from sweep_jax.reports import metrics  # pandas is slow to import

        curves = {name: each[-1] for name, each in record["metrics"].items() if isinstance(each, list)}
        names = [name for name in metrics.scores_first(curves) if metrics.is_score(name) or "loss" in name]
        names.sort(key=lambda name: not (name.startswith(metrics.VALIDATION) and metrics.is_score(name)))
        values = {name: curves[name] for name in names if math.isfinite(curves[name])}
        if not values and record["status"] != DIVERGED:
            return
        listed = run.row()
        settings = {name: value for name, value in listed["settings"].items() if name not in listed["ignored"]}
        key = tuple(_text(settings[name]) if name in settings else "-" for name in self._swept)
        runs = self._latest.setdefault(key, {})
        runs[run.id] = _Latest(record["round"][-1], values)
        if not (sound := [each for each in runs.values() if each.values]):
            self._rows.pop(key, None)
            return
        furthest = max(sound, key=lambda each: each.round)
        peers = [each.values for each in sound if each.round == furthest.round]
        means = {name: statistics.fmean(each[name] for each in peers if name in each) for name in furthest.values}
        judge, diverged = next(iter(means)), len(runs) - len(sound)
        sign = {"higher": -1, "lower": 1, None: 0}[run.better.get(judge) or metrics.built_in_direction(judge)]
        row = dict(zip(self._swept, key, strict=True)) | {"round": str(furthest.round), "runs": str(len(peers))}
        row |= {"diverged": str(diverged)} if diverged else {}
        self._rows[key] = (
            (diverged > 0, sign * means[judge]),
            row | {name: f"{mean:.4g}" for name, mean in means.items()},
        )

    def rows(self) -> list[Row]:
        """The best first: by the validation score if there is one, and after all others if a run diverged."""
        return [row for _, row in heapq.nsmallest(SHOWN, list(self._rows.values()), key=lambda each: each[0])]


def _text(value: Json) -> str:
    return flag_text(tuple(value) if isinstance(value, list) else value)
