"""The slot for extra metrics, which both papers' sweeps have."""

from collections.abc import Callable

import jax

from sweep_jax.parts import trial
from sweep_jax.parts.slots import Slot, call
from sweep_jax.types import Metrics, PyTree


def metrics_slot(**built_in: Callable[..., Metrics]) -> Slot[Callable[..., Metrics]]:
    signature = "(state, record) -> {name: scalar} of a round; a method evaluate(logits, label) may add test metrics"
    return Slot("metrics", signature, {"none": lambda state, record: {}, **built_in})


def at_evaluation(slot: Slot, config: object, logits: Callable[[], jax.Array], label: jax.Array) -> Metrics:
    """What the part's method `evaluate` makes of the test set. `logits` is called only if there is one."""
    part = slot.of(config)
    return call(part.evaluate, logits(), label, config=config) if hasattr(part, "evaluate") else {}


def try_metrics(
    slot: Slot, config: object, state: PyTree, record: PyTree, classes: int, label: PyTree = None, **for_init: object
) -> PyTree:
    metrics, rest = trial.with_state(config, slot, trial.unknown_like((state, record)), for_init)
    label = trial.unknown((3,), "int32") if label is None else trial.unknown((3, *label.shape[1:]), label.dtype)
    rows = label.shape if label.dtype == "int32" else (3,)
    tested = at_evaluation(slot, config, lambda: trial.unknown((*rows, classes)), label)
    return trial.expect_metrics(config, metrics), trial.expect_metrics(config, tested), rest
