"""Successive halving: which trials train next, how far, and which are given up."""

from typing import TYPE_CHECKING

from sweep_jax.errors import import_extra

if TYPE_CHECKING:
    import optuna

REDUCTION = 4  # a quarter of a rung's trials go on, to four times the rounds
SHARES = (1 / 16, 1 / 4, 1)  # of the rounds, at each rung


class Ladder:
    """Trials wait at a rung until they fill a batch, so that a device has as much to do as without pruning.

    With a single rung, every trial trains to its end.
    """

    def __init__(self, study: "optuna.Study", rungs: int, batch: int) -> None:
        self._study, self._batch = study, batch
        self._pruner = import_extra("optuna", "search").pruners.SuccessiveHalvingPruner(1, REDUCTION)
        self._admitted: list[list[optuna.Trial]] = [[] for _ in range(rungs)]  # to be trained up to this rung
        self._paused: list[list[optuna.Trial]] = [[] for _ in range(rungs - 1)]  # trained so far, and not yet judged

    def pause(self, rung: int, trial: "optuna.Trial") -> None:
        self._paused[rung].append(trial)

    def judge(self, is_closing: bool) -> list["optuna.Trial"]:
        """Admit the best paused trials to their next rung, and return the others.

        A rung is judged once its quarter would fill a batch, or when no more trials can arrive at it.
        """
        dropped: list[optuna.Trial] = []
        for rung, paused in enumerate(self._paused):
            is_closing = is_closing and not self._admitted[rung]
            if paused and (is_closing or len(paused) >= REDUCTION * self._batch):
                unjudged = self._study.get_trials(deepcopy=True)
                # Optuna compares a trial with those that it has judged before, so each is shown to it twice.
                for _ in range(2):
                    is_hopeless = [self._pruner.prune(self._study, unjudged[trial.number]) for trial in paused]
                for trial, is_dropped in zip(paused, is_hopeless, strict=True):
                    (dropped if is_dropped else self._admitted[rung + 1]).append(trial)
                paused.clear()
        return dropped

    def take(self, is_closing: bool) -> tuple[int, list["optuna.Trial"]]:
        """The highest rung that has a whole batch, and that batch. Failing that, when closing, the lowest with any."""
        counts = list(enumerate(map(len, self._admitted)))
        rungs = [rung for rung, count in reversed(counts) if count >= self._batch]
        rung = next(iter(rungs + [rung for rung, count in counts if count and is_closing]), 0)
        taken, self._admitted[rung] = self._admitted[rung][: self._batch], self._admitted[rung][self._batch :]
        return rung, taken
