"""A trained run under subsets of its receivers: accuracy, Shapley values and expected accuracy."""

import dataclasses
import math

import jax
import numpy as np
from numpy.typing import ArrayLike

from crews_jax.config import CrewsConfig
from crews_jax.data.views import Views
from crews_jax.inference.evaluation import Deployment, Score, accuracy, require_views
from crews_jax.inference.trained import OWN_PARTS, TrainedRun
from crews_jax.network import subsets
from sweep_jax import InputError
from sweep_jax.engine import segment
from sweep_jax.engine.compiler import jit_networks
from sweep_jax.types import PyTree

# What a model's answers depend on. Runs that differ only in how they were trained share one compiled program.
_OF_NETWORKS = (*OWN_PARTS, "identity", "baseline_size", "baseline_encoder")
_AT_INFERENCE = (*_OF_NETWORKS, "shots", "relocated_pairs", "precision", "layout", "form", "seed")


@dataclasses.dataclass(frozen=True, eq=False)
class SubsetScores:
    """The test samples that one run classified, and classified rightly, for each row of `members`."""

    members: np.ndarray  # (subset, receiver)
    correct: np.ndarray  # (subset,)
    answered: np.ndarray  # (subset,): the samples of which a member recorded a view
    samples: int
    classes: int

    @property
    def accuracy(self) -> np.ndarray:
        """(subset,), over all samples. One of which no member recorded a view is a guess."""
        return accuracy(self.correct, self.answered, self.samples, self.classes)

    @property
    def answered_accuracy(self) -> np.ndarray:
        """(subset,), over the answered samples; NaN if there are none."""
        return self.correct / np.where(self.answered > 0, self.answered, np.nan)

    @property
    def gain(self) -> np.ndarray:
        """(subset,): the accuracy above chance. The empty set's is 0."""
        return self.accuracy - 1 / self.classes

    def shapley_values(self) -> np.ndarray:
        """(receiver,): phi_k = sum over A without k of |A|! (K - 1 - |A|)! / K! (gain(A + k) - gain(A))."""
        receivers = self._require_all()
        # By size: a subset counts for its members as A + k, and against the others as A.
        weight = np.array([1 / (receivers * math.comb(receivers - 1, size)) for size in range(receivers)] + [0.0])
        sizes = self.members.sum(axis=1, keepdims=True)
        return self.gain @ np.where(self.members, weight[sizes - 1], -weight[sizes])

    def expected_accuracy(self, presence: ArrayLike) -> tuple[float, float]:
        """The exact accuracy, and the share of unanswered samples, if k arrives with chance presence[k]."""
        presence = checked_presence(presence, self._require_all())
        law = np.where(self.members, presence, 1 - presence).prod(axis=1)
        return self._accuracy_and_empty_rate(law @ self.correct, law @ self.answered)

    def sampled_shapley_values(self, orders: np.ndarray) -> np.ndarray:
        """Each receiver's mean addition to the gain, as it joins in `orders` (order, place). Needs their prefixes."""
        gains = self._look_up(self.gain, subsets.prefixes(orders)).reshape(orders.shape)
        return np.take_along_axis(np.diff(gains, prepend=0), orders.argsort(axis=1), axis=1).mean(axis=0)

    def sampled_accuracy(self, drawn: np.ndarray) -> tuple[float, float]:
        """`expected_accuracy` as a mean over the rows of `drawn` (draw, receiver). Needs the non-empty ones."""
        correct, answered = (self._look_up(column, drawn).mean() for column in (self.correct, self.answered))
        return self._accuracy_and_empty_rate(correct, answered)

    def _accuracy_and_empty_rate(self, correct: float, answered: float) -> tuple[float, float]:
        empty_rate = max(float(1 - answered / self.samples), 0.0)
        return float(accuracy(correct, answered, self.samples, self.classes)), empty_rate

    def _look_up(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        known = dict(zip(map(bytes, self.members), values, strict=True))
        return np.array([known[bytes(row)] if row.any() else 0 for row in rows])

    def _require_all(self) -> int:
        receivers = self.members.shape[1]
        if len(self.members) != 2**receivers - 1:
            raise InputError(f"This needs every subset, and only {len(self.members):,} were scored.")
        return receivers


def checked_presence(presence: ArrayLike, receivers: int) -> np.ndarray:
    """(receiver,) from one probability for all, or one for each."""
    values = np.ravel(presence).astype(float)
    if len(values) not in (1, receivers):
        raise InputError(
            f"--presence has {len(values)} values; give one, or one for each of the {receivers} receivers."
        )
    if not ((values >= 0) & (values <= 1)).all() or not values.any():
        raise InputError("--presence takes probabilities from 0 to 1, of which at least one is above 0.")
    return np.broadcast_to(values, receivers)


@jit_networks
def _scores(config: CrewsConfig, data: Views, model: dict[str, PyTree], members: jax.Array) -> Score:
    return Deployment(config, data, model, segment.evaluation_key(config)).subset_scores(data.test, members)


def score_subsets(run: TrainedRun, members: ArrayLike | None = None) -> SubsetScores:
    """Encode the test samples once, and score each distinct, non-empty row of `members` (subset, receiver).

    By default these are all 2^K - 1 subsets, for up to 12 receivers.

    Args:
        run: From `load_run`.
        members: Booleans.

    Returns:
        `members` and their `accuracy` (subset,), with the methods `shapley_values` and `expected_accuracy`.

    Examples:
        >>> import numpy as np
        >>> from crews_jax import CREWS, CrewsConfig, load_run, make_views, score_subsets
        >>> x = np.random.default_rng(0).normal(size=(40, 3, 8, 5))
        >>> data = make_views(x, ["push", "sweep"] * 20)
        >>> from sweep_jax import sweep
        >>> results = sweep(CREWS, [CrewsConfig(rounds=2)], data=data, out="gestures")
        >>> run = load_run("gestures", data=data)
        >>> score_subsets(run).accuracy.shape
        (7,)
    """
    require_views(run.data)
    receivers = run.data.receivers
    if members is None and receivers > subsets.MAX_ENUMERATED:
        raise InputError(f"{receivers} receivers have too many subsets to score all. Name some, as members=.")
    rows = subsets.all_subsets(receivers) if members is None else np.asarray(members, bool)
    if rows.ndim != 2 or rows.shape[1] != receivers or not rows.any():
        raise InputError(f"members has shape {rows.shape}; it must be (subset, {receivers}), and not all empty.")
    rows = subsets.distinct(rows)
    config = CrewsConfig(**{name: getattr(run.config, name) for name in _AT_INFERENCE})
    correct, answered, _ = jax.device_get(_scores(config, run.data, run.model, rows))
    return SubsetScores(rows, correct, answered, len(run.data.test.label), run.data.classes)
