"""What the migration must know of one command. As it stands, it serves one whose settings and columns are unchanged."""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType

import numpy as np

from sweep_jax.store.listing import Row, Run
from sweep_jax.types import Json


def added_up(curve: np.ndarray, run: Run) -> np.ndarray:
    """From the mean round between evaluations to the sum so far. A checkpoint never holds the last, shorter stretch."""
    return np.cumsum(curve) * run.config.eval_every


Curves = dict[str, np.ndarray]
Model = Mapping[str, np.ndarray]


class Command:
    unstored: Mapping[str, Json] = MappingProxyType({})  # a setting was left out of rows and ids at this value
    defaults: Mapping[str, Json] = MappingProxyType({})  # that have changed since
    outdated_warnings: tuple[str, ...] = ()  # by their last words

    def had(self, setting: str) -> bool:
        return setting != "target_accuracy"

    def data_settings(self, file: Path, is_first_release: bool) -> dict[str, Json]:
        """The data settings that read this file as it was read then, where a row leaves them out."""
        return {}

    def row(self, row: Row) -> Row:
        """The entries of a manifest's row that change."""
        settings = row["settings"] | {name: v for name, v in self.unstored.items() if name not in row["settings"]}
        return {"settings": settings | ({"form": "lean"} if settings.get("form") == "fused" else {})}

    def hashed(self, values: dict[str, Json]) -> dict[str, Json]:
        """Those of today's values that an id held."""
        return {name: value for name, value in values.items() if name != "preset"}

    def classes(self, row: Row, read_model: Callable[[], Model]) -> int | None:
        """The number of classes, if this run tells it."""
        return None

    def finished(self, curves: Curves, settings: Mapping[str, Json], classes: Callable[[], float]) -> Curves:
        return curves

    def place(self, path: str) -> int:
        """Sorts the paths of today's state into the order in which a checkpoint held their leaves."""
        return 0

    def in_flight(self, curves: Curves, run: Run, state: Model) -> Curves:
        return curves


class BoundCheck(Command):
    """Its curve `loss` is now `mean_loss`, since --loss is a setting."""

    settings = ""  # those that it had

    def had(self, setting: str) -> bool:
        return setting in self.settings.split()

    def finished(self, curves: Curves, settings: Mapping[str, Json], classes: Callable[[], float]) -> Curves:
        return _with_mean_loss(curves)

    def in_flight(self, curves: Curves, run: Run, state: Model) -> Curves:
        return _with_mean_loss(curves)


def _with_mean_loss(curves: Curves) -> Curves:
    return {f"mean_{name}" if name in ("loss", "loss_error") else name: curve for name, curve in curves.items()}
