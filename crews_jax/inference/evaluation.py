"""Accuracy under the test-time condition: exact where that is cheap, and by sampling otherwise."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from crews_jax.config import CrewsConfig
from crews_jax.data.batches import recorded, views
from crews_jax.data.views import Samples, Views
from crews_jax.network import availability, subsets
from crews_jax.system import System, networks_of
from sweep_jax import InputError
from sweep_jax.assembly import part_of
from sweep_jax.layout import is_wide, map_over
from sweep_jax.parts.metrics import at_evaluation
from sweep_jax.parts.scope import Part, States
from sweep_jax.tallies import joined
from sweep_jax.types import Numbers, PyTree

# Samples and subsets are scored in blocks, which bounds memory and keeps a CPU's work in its cache.
SAMPLES_AT_ONCE = {"serial": 128, "wide": 512}
SUBSETS_AT_ONCE = 64


class Score(NamedTuple):
    """Numbers of samples; expected numbers, where they are summed over a law."""

    correct: jax.Array
    answered: jax.Array  # those of which at least one view arrived
    tallies: PyTree = None  # what a `Tally` gave, over all the samples


Tally = Callable[[jax.Array, jax.Array], jax.Array]  # (one-hot labels, the chance of each answer), both (sample, class)


def confusion(truth: jax.Array, answers: jax.Array) -> jax.Array:
    """(true class, predicted class), of the answered samples."""
    return jnp.matmul(truth.T, answers, precision="highest")


def with_guesses(answered: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The `confusion` of all samples with these labels (sample,): an unanswered one counts evenly for each class."""
    unanswered = np.bincount(label, minlength=len(answered)) - answered.sum(axis=1)
    return answered + unanswered.clip(0)[:, None] / len(answered)


def _by_class(truth: jax.Array, answers: jax.Array) -> jax.Array:
    """(3, class): the true positives, the answered samples of each class, and the predictions of it."""
    return jnp.stack([truth * answers, truth * answers.sum(axis=1, keepdims=True), answers]).sum(axis=1)


def require_views(data: Views) -> None:
    if data.stand_in:
        raise InputError("This run's views stayed at its edges, so it cannot be scored again here. It can predict.")


class Deployment:
    """A trained model at test time: its receivers in their places, and its server adapted if the method does that."""

    def __init__(self, config: CrewsConfig, data: Views, model: dict[str, PyTree], key: jax.Array) -> None:
        self._config, self._data, self._encoders = config, data, model["encoders"]
        self._networks = networks_of(config, data)
        self._places = availability.places(config.relocated_pairs, data.receivers)
        self.server = model["server"]
        support_key, self._key = jax.random.split(key)
        if config.shots and (adapt := part_of(config, "method").adapt):
            self.server = adapt(self.server, *self._support(support_key))

    def encode(self, samples: Samples, rows: jax.Array) -> tuple[jax.Array, jax.Array]:
        """z (receiver, sample, ...) from the view at each receiver's place, and which of those views exist."""

        def encode(receiver: tuple[Any, jax.Array]) -> jax.Array:
            x = views(samples, receiver[1], rows)
            return x if self._data.stand_in == "features" else self._networks.encode(receiver[0], x)

        return map_over(self._config, encode, (self._encoders, self._places)), recorded(samples, rows)[self._places]

    def logits(self, samples: Samples) -> jax.Array:
        """(sample, class), when every view that was recorded arrives."""

        def of_one(row: jax.Array) -> jax.Array:
            z, present = self.encode(samples, row[None])
            return self._networks.fuse(self.server, z, present, jnp.arange(self._data.receivers))[0]

        return jax.lax.map(of_one, jnp.arange(len(samples.label)), batch_size=SAMPLES_AT_ONCE["serial"])

    def subset_scores(
        self, samples: Samples, members: Any, law: jax.Array | None = None, tally: Tally | None = None
    ) -> Score:
        """The score (subset,) when just the receivers in each row of `members` (subset, receiver) arrive.

        The tally is taken under the `law` (subset,).
        """
        count = len(members)
        blocks = -(-count // SUBSETS_AT_ONCE)
        padded = jnp.asarray(members)[np.arange(blocks * -(-count // blocks)) % count]
        chances = jnp.pad(jnp.zeros(count) if law is None else law, (0, len(padded) - count))

        def score(rows: jax.Array, z: jax.Array, present: jax.Array, label: jax.Array) -> Score:
            def score_subsets(block: tuple[jax.Array, jax.Array]) -> Score:
                logits = self._networks.over_subsets(self.server, z, present, block[0])
                return _count(logits, label, block[0].astype(float) @ present.astype(float) > 0, block[1], tally)

            scores = jax.lax.map(
                score_subsets, (padded.reshape(blocks, -1, self._data.receivers), chances.reshape(blocks, -1))
            )
            correct, answered = (column.reshape(-1)[:count] for column in scores[:2])
            return Score(correct, answered, tally and scores.tallies.sum(axis=0))

        return self._sum_over_samples(samples, score)

    def expected_score(self, samples: Samples, tally: Tally | None = None) -> Score:
        """The score under the test condition, whose links belong to the places and not to the receivers."""
        condition = part_of(config := availability.at_test(self._config), "condition")
        receivers, pools = self._data.receivers, self._networks.pools_subsets
        if not condition.loses and (pools or not condition.reorders):
            members, law = jnp.ones((1, receivers), bool), jnp.ones(1)
        elif pools and condition.has("law") and receivers <= subsets.MAX_ENUMERATED:
            members = jnp.asarray(subsets.all_subsets(receivers))[:, self._places]
            law = condition.law(config, self._data)
        else:
            return self._sampled_score(samples, condition, config, tally)
        correct, answered, tallies = self.subset_scores(samples, members, law, tally)
        return Score((law * correct).sum(), (law * answered).sum(), tallies)

    def _sampled_score(self, samples: Samples, condition: Part, config: CrewsConfig, tally: Tally | None) -> Score:
        """Every sample meets `test_draws` rounds of its own."""
        total = len(samples.label)
        traced = 0 if self._data.trace is None else len(self._data.trace.arrival)
        history = None
        if condition.has("init"):  # its rounds depend on each other, so they are dealt out
            rounds = availability.rounds_in_turn(condition, self._data, self._key, config.test_draws * total)
            history = jax.tree.map(lambda rows: jax.random.permutation(self._key, rows), rounds)

        def predict(z: jax.Array, present: jax.Array, t: jax.Array) -> tuple[jax.Array, jax.Array]:
            key, trace_key = jax.random.split(jax.random.fold_in(self._key, t))
            if history is not None:
                arrivals = jax.tree.map(lambda rows: rows[t], history)
            elif traced:  # a file's order of samples must not line up with the trace's order of rounds
                arrivals = availability.arrive(condition, self._data, key, jax.random.randint(trace_key, (), 0, traced))
            else:
                arrivals = availability.arrive(condition, self._data, key, t)
            present &= arrivals.present[self._places]
            order = self._places[arrivals.order]
            return self._networks.fuse(self.server, z[:, None], present[:, None], order)[0], present.any()

        def score(rows: jax.Array, z: jax.Array, present: jax.Array, label: jax.Array) -> Score:
            def score_draw(draw: jax.Array) -> Score:
                logits, answered = jax.vmap(predict, (1, 1, 0))(z, present, draw * total + rows)
                return _count(logits, label, answered, jnp.ones(()), tally)

            scores = jax.lax.map(score_draw, jnp.arange(config.test_draws))
            return jax.tree.map(lambda column: column.mean(axis=0), scores)

        return self._sum_over_samples(samples, score)

    def _sum_over_samples(self, samples: Samples, score: Callable[..., Score]) -> Score:
        total = len(samples.label)
        blocks = -(-total // SAMPLES_AT_ONCE["wide" if is_wide(self._config) else "serial"])

        def score_block(slots: jax.Array) -> Score:
            rows = jnp.minimum(slots, total - 1)
            z, present = self.encode(samples, rows)
            return score(rows, z, present & (slots < total), jnp.asarray(samples.label)[rows])

        scores = jax.lax.map(score_block, jnp.arange(blocks * -(-total // blocks)).reshape(blocks, -1))
        return jax.tree.map(lambda column: column.sum(axis=0), scores)

    def _support(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """`shots` training samples of each class, encoded at the test-time places, and which of them exist."""
        train = self._data.train
        of_class = train.label == jnp.arange(self._data.classes)[:, None]
        lots = jnp.where(of_class, jax.random.uniform(key, train.label.shape), -1)
        lots, rows = jax.lax.top_k(lots, min(self._config.shots, len(train.label)))
        z, present = self.encode(train, rows.reshape(-1))
        return z.reshape(len(z), *rows.shape, -1), present.reshape(-1, *rows.shape) & (lots >= 0)


def _count(logits: jax.Array, label: jax.Array, answered: jax.Array, chance: jax.Array, tally: Tally | None) -> Score:
    """Sum over the samples, the last axis of `answered`. Any axis before it has the `chance` in the tally."""
    predicted, classes = jnp.where(answered, logits.argmax(axis=-1), -1), logits.shape[-1]
    answers = jnp.tensordot(chance, jax.nn.one_hot(predicted, classes), chance.ndim, precision="highest")
    return Score(
        (predicted == label).sum(axis=-1),
        answered.sum(axis=-1),
        tally and tally(jax.nn.one_hot(label, classes), answers),
    )


def accuracy(correct: Numbers, answered: Numbers, samples: int, classes: int) -> Numbers:
    """(correct + (samples - answered) / classes) / samples: a sample of which nothing arrived is a guess."""
    return (correct + (samples - answered) / classes) / samples


def _macro_f1(right: jax.Array, true: jax.Array, predicted: jax.Array) -> jax.Array:
    """From numbers of samples (class,), over the classes that occur or are predicted."""
    return jnp.nanmean(2 * right / (true + predicted))


def accuracies(
    config: CrewsConfig, data: Views, model: dict[str, PyTree], key: jax.Array, parts: States | None = None
) -> dict[str, Any]:
    """The scores over all test samples, those over the answered ones, `empty_rate` and any `validation_accuracy`."""
    deployment, total, classes = Deployment(config, data, model, key), len(data.test.label), data.classes
    correct, answered, (right, heard, predicted) = deployment.expected_score(data.test, _by_class)
    true = jnp.bincount(data.test.label, length=classes)
    guesses = jnp.maximum(true - heard, 0) / classes  # of each true class, for each answer
    # A class that the test set lacks would otherwise count as predicted, and score 0, for the rarest of guesses.
    guessed = jnp.where((true > 0) | (predicted > 0), predicted + guesses.sum(), 0)
    metrics = {
        "test_accuracy": accuracy(correct, answered, total, classes),
        "test_macro_f1": _macro_f1(right + guesses, true, guessed),
        "answered_accuracy": correct / answered,
        "answered_macro_f1": _macro_f1(right, heard, predicted),
        "empty_rate": jnp.maximum(total - answered, 0) / total,  # exactly 0 if all are answered
    }
    if data.validation is not None:
        correct, answered, _ = deployment.expected_score(data.validation)
        metrics["validation_accuracy"] = accuracy(correct, answered, len(data.validation.label), classes)
    system = System.of(config, receivers=data.receivers)
    system = system.at(parts or system.first_states(key=key), t=config.rounds - 1, key=key)

    def scored(is_test: bool) -> tuple[jax.Array, jax.Array] | None:
        samples = data.test if is_test else data.validation
        return samples and (deployment.logits(samples), samples.label)

    return joined(metrics, at_evaluation(system.part("metrics"), scored, lambda *pair: system.loss(*pair).mean()))
