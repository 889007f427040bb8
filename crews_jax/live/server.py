"""The server in training: Algorithm 1, with the receivers at the far end of a `Fleet`."""

import operator
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import numpy as np

from crews_jax.data.trace import RESTORED, SAVED
from crews_jax.learning.optimizers import Learner
from crews_jax.live import edge_files, magnitudes, programs
from crews_jax.live.agreeing import Agreement
from crews_jax.live.edge import setup_of
from crews_jax.live.fleet import Fleet
from crews_jax.live.folder import LiveFolder, Progress
from crews_jax.live.transport import Hub
from crews_jax.training import model
from sweep_jax import InputError
from sweep_jax.assembly import part_of
from sweep_jax.tallies import Tally

_NO_ENCODERS = Learner(None, None)


class Pace(NamedTuple):
    """Flags of `crews-server`."""

    start_seconds: float = 60.0
    save_every: int = 10
    save_seconds: float = 2.0
    checkpoint_seconds: float = 30.0


class TrainingServer:
    def __init__(
        self, folder: LiveFolder, progress: Progress, hub: Hub, pace: Pace, agreed: Agreement | None = None
    ) -> None:
        """With `agreed`, the views are at the edges."""
        self._config, self._data = config, data = folder.config, folder.run.source.data
        self._folder, self._hub, self._pace = folder, hub, pace
        self._saved = progress  # as of the last save, which is all that a checkpoint can hold
        self._state, self._sums = progress.state._replace(encoders=_NO_ENCODERS), dict(progress.sums)
        self._programs = programs.for_server(config, data, progress.state)
        encoder, self._z = programs.shapes(config, data)
        self._scale = magnitudes.FeatureScale(config, data, agreed.peaks if agreed else ())
        known = setup_of(folder.run), self._z, encoder, progress.trace
        if agreed:
            self.fleet = Fleet(hub, agreed.digests, *known, agreed.steps.takes)
        else:
            self.fleet = Fleet(hub, edge_files.digests(data), *known)

    def train(self, on_round: Callable[[int], None]) -> Progress:
        """Run the remaining rounds. However this ends, the checkpoint holds the last save."""
        config, written_at, aligns = self._config, time.monotonic(), part_of(self._config, "method").aligns
        try:
            self._wait_for_edges(self._pace.start_seconds)
            for t in range(self._saved.rounds, config.rounds):
                self._round(t)
                is_aligned = aligns and (t + 1) % config.align_every == 0
                is_evaluated = (t + 1) % config.eval_every == 0 or t + 1 == config.rounds
                is_due = (t + 1) % self._pace.save_every == 0 or self.fleet.waiting or not self.fleet.members
                if is_aligned or is_evaluated or is_due:
                    self._save(t, is_aligned, is_evaluated)
                    if time.monotonic() - written_at >= self._pace.checkpoint_seconds:
                        self._folder.write_checkpoint(self._saved)
                        written_at = time.monotonic()
                    self._wait_for_edges(0)
                on_round(t + 1)
        finally:
            self._folder.write_checkpoint(self._saved)
        if not self._data.stand_in:  # otherwise they have the test samples still to encode
            self.fleet.roster.finish()
        return self._saved

    def _wait_for_edges(self, seconds: float) -> None:
        """For one edge however long it takes, and then so many seconds for the others."""
        fleet = self.fleet
        if self._saved.rounds == self._config.rounds:
            return
        if not fleet.members and not fleet.waiting:
            self._hub.log(f"Waiting for edges on {self._hub.address}.")
            fleet.listen(np.inf, lambda: bool(fleet.waiting))
        fleet.listen(seconds, lambda: len(fleet.waiting) == self._data.receivers)
        fleet.admit(self._saved.rounds, self._saved_encoder)

    def _saved_encoder(self, k: int) -> Learner:
        return jax.tree.map(operator.itemgetter(k), self._saved.state.encoders)

    def _round(self, t: int) -> None:
        z = np.zeros((self._data.receivers, *self._z.shape), self._z.dtype)
        for k, features in self.fleet.gather(t, self._config.window).items():
            if self._scale.admits(features, k, self._saved.state.encoders.params):
                z[k] = features
            else:
                cause = magnitudes.cause(magnitudes.peak(features), "those of the server's copy of its encoder")
                self.fleet.refuse_features(t, k, cause)
        arrival = self._saved.trace.arrival[t].copy()  # late features go on being written into it
        self._state, outcome = self._programs.step(self._state, z, arrival, np.int32(t))
        receivers, slopes, eta_theta, sums = jax.device_get(outcome)
        if not all(np.isfinite(array).all() for array in (*slopes, sums["train_loss"].pair)):
            raise InputError(f"Training diverged in round {t + 1:,}. Lower --learning_rate, and name a new --out.")
        for k in np.flatnonzero(receivers).tolist():
            self.fleet.tell(k, "gradient", ([each[k] for each in slopes], eta_theta), round=t)
            self.fleet.stepped.add(k)
        self._add(sums)

    def _add(self, sums: Mapping[str, Tally]) -> None:
        self._sums |= {name: self._sums.get(name, Tally(np.zeros(2), each.kind)) + each for name, each in sums.items()}

    def _save(self, t: int, is_aligned: bool, is_evaluated: bool) -> None:
        handed_in, lost = self.fleet.save(self._pace.save_seconds, self._saved_encoder)
        encoders = jax.tree.map(np.array, self._saved.state.encoders)
        for k, encoder in handed_in.items():
            for rows, row in zip(jax.tree.leaves(encoders), jax.tree.leaves(encoder), strict=True):
                rows[k] = row
        self._saved.trace.encoder_state[t] = [RESTORED if k in lost else SAVED for k in range(self._data.receivers)]
        state, sums = jax.device_get(self._programs.align(self._state._replace(encoders=encoders), np.int32(t)))
        self._state = state._replace(encoders=_NO_ENCODERS)
        self._add(sums)
        for k in self.fleet.members if is_aligned else ():
            self.fleet.tell(k, "aligned", jax.tree.map(operator.itemgetter(k), state.encoders.params))
        if is_evaluated:  # it is scored at the end, since the test condition is the whole trace
            self._folder.write_evaluation(t + 1, model(state), self._sums)
            self._sums = {}
        self._saved = Progress(t + 1, state, self._saved.trace, dict(self._sums))
