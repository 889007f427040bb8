"""Scoring a model whose views are at the edges. They encode the held-out ones with each evaluation's weights."""

import dataclasses
import operator

import jax
import jax.numpy as jnp
import numpy as np

from crews_jax.config import CrewsConfig
from crews_jax.data.batches import recorded
from crews_jax.data.views import Samples, Views
from crews_jax.live import programs
from crews_jax.live.fleet import Fleet
from crews_jax.network import availability
from sweep_jax import InputError
from sweep_jax.types import PyTree

VIEWS_AT_ONCE = 256


class HeldOut:
    """An edge that does not answer within `seconds` counts as absent from then on."""

    def __init__(self, fleet: Fleet, config: CrewsConfig, data: Views, seconds: float) -> None:
        self.gone: set[int] = set()
        self._fleet, self._seconds, self._z = fleet, seconds, programs.shapes(config, data)[1]
        self._places = np.asarray(availability.places(config.relocated_pairs, data.receivers)).tolist()

    @property
    def warnings(self) -> list[str]:
        return [
            f"Receiver {k + 1} did not encode the held-out samples, and is scored as absent." for k in sorted(self.gone)
        ]

    def __call__(self, data: Views, model: dict[str, PyTree]) -> Views:
        """The data with features in place of its held-out views."""
        test = self._encoded("test", data.test, model["encoders"])
        validation = data.validation and self._encoded("validation", data.validation, model["encoders"])
        if len(self.gone) == data.receivers:
            raise InputError("No edge is left to encode the test samples. Start them, and run this command again.")
        return dataclasses.replace(data, test=test, validation=validation, stand_in="features")

    def _encoded(self, side: str, samples: Samples, encoders: PyTree) -> Samples:
        count = len(samples.label)
        z = np.zeros((len(self._places), count, *self._z.shape[1:]), self._z.dtype)
        present = np.array(recorded(samples, jnp.arange(count)))
        for k, place in enumerate(self._places):
            params = jax.tree.map(operator.itemgetter(k), encoders)
            for start in range(0, count, VIEWS_AT_ONCE):
                rows = z[place, start : start + VIEWS_AT_ONCE]
                where = {"side": side, "start": start, "stop": start + len(rows)}
                if (
                    place in self.gone
                    or (found := self._fleet.ask(place, params, rows, self._seconds, **where)) is None
                ):
                    self.gone.add(place)
                    present[place] = False
                    break
                rows[:] = found
        return Samples(z, samples.label, present)
