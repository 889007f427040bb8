"""Cross-entropy against labels that are a little unsure."""

import jax

from crews_jax.models.settings import ModelSettings


def smoothed(logits: jax.Array, label: jax.Array, config: ModelSettings) -> jax.Array:
    """(..., sample, class) and (sample,) to (..., sample). The share `label_smoothing` of a label is spread evenly."""
    share, classes = config.label_smoothing, logits.shape[-1]
    return -(((1 - share) * jax.nn.one_hot(label, classes) + share / classes) * jax.nn.log_softmax(logits)).sum(axis=-1)
