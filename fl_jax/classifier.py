"""A Flax module as the devices' losses: flat parameters, cross-entropy on minibatches, and accuracy."""

import dataclasses
import functools
import inspect
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from fl_jax.config import FLConfig
from fl_jax.data.dataset import Dataset, Samples
from fl_jax.learning.batches import minibatch
from fl_jax.learning.partitions import Shares
from fl_jax.local import Problem, Trained
from fl_jax.models import MODELS
from sweep_jax import InputError
from sweep_jax.layout import form_of, is_wide


@dataclasses.dataclass(frozen=True)
class Classifier:
    module: Any
    sample_shape: tuple[int, ...]
    classes: int
    precision: str

    def _mode(self, train: bool) -> dict[str, bool]:
        return {"train": train} if "train" in inspect.signature(self.module.__call__).parameters else {}

    def _init(self, key: jax.Array) -> tuple[jax.Array, Any]:
        return self.module.init_with_output(key, jnp.zeros((2, *self.sample_shape), jnp.float32), **self._mode(False))

    @functools.cached_property
    def shapes(self) -> Any:
        """The parameters' shapes. Refuses a module that cannot be trained here."""
        name = f"--model={type(self.module).__name__}"
        try:
            logits, variables = jax.eval_shape(lambda: self._init(jax.random.key(0)))
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} cannot take samples of shape {self.sample_shape}: {error}") from error
        if mutable := sorted(set(variables) - {"params"}):
            raise InputError(
                f"{name} has mutable state ({', '.join(mutable)}), which is neither broadcast nor averaged. "
                "Use layers without it, such as GroupNorm for BatchNorm."
            )
        if not variables:
            raise InputError(f"{name} has no parameters.")
        if (shape := getattr(logits, "shape", type(logits).__name__)) != (2, self.classes):
            raise InputError(f"{name} gives {shape} for 2 samples; the data needs logits of shape {(2, self.classes)}.")
        return variables["params"]

    @property
    def size(self) -> int:
        """d, the number of parameters."""
        return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(self.shapes))

    def init(self, key: jax.Array) -> jax.Array:
        """theta(0), (d,)."""
        return ravel_pytree(self._init(key)[1]["params"])[0].astype(float)

    def unravel(self, theta: Any) -> Any:
        """(d,) -> the module's nested parameters."""
        leaves, structure = jax.tree.flatten(self.shapes)
        ends = np.cumsum([math.prod(leaf.shape) for leaf in leaves])
        parts = [theta[end - leaf.size : end].reshape(leaf.shape) for leaf, end in zip(leaves, ends, strict=True)]
        return jax.tree.unflatten(structure, parts)

    def logits(self, params: Any, x: jax.Array, dropout_key: jax.Array | None = None) -> jax.Array:
        """(batch, classes) from standardised samples. With a key, the module runs in training mode."""
        if self.precision == "bfloat16":
            params, x = jax.tree.map(lambda array: array.astype(self.precision), (params, x))
        rngs = None if dropout_key is None else {"dropout": dropout_key}
        return self.module.apply({"params": params}, x, rngs=rngs, **self._mode(rngs is not None)).astype(float)


_cached = functools.lru_cache(maxsize=32)(Classifier)


def classifier(config: FLConfig, data: Dataset) -> Classifier:
    module = MODELS[config.model](config, data.classes) if isinstance(config.model, str) else config.model
    return _cached(module, data.sample_shape, data.classes, config.precision)


def cross_entropy(logits: jax.Array, label: jax.Array) -> jax.Array:
    """(batch,) from logits (batch, classes)."""
    return -jnp.sum(jax.nn.log_softmax(logits) * jax.nn.one_hot(label, logits.shape[-1]), axis=-1)


def classification(config: FLConfig, data: Dataset, shares: Shares) -> Problem:
    """F_k is the mean cross-entropy over device k's share. An epoch's last batch may be smaller than the others."""
    model, starts = classifier(config, data), shares.starts
    if config.local_epochs is None:
        steps_in_pass = jnp.ones_like(shares.sizes)
        steps = steps_in_pass * jnp.asarray(config.local_steps)
    else:
        steps_in_pass = -(-shares.sizes // config.batch_size)
        steps = steps_in_pass * config.local_epochs

    def batch(device: jax.Array, key: jax.Array, step: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        position, weight = minibatch(shares.sizes[device], config.batch_size, steps_in_pass[device], key, step)
        return *data.batch(data.train, shares.samples[starts[device] + position]), weight

    def loss(params: Any, device: jax.Array, key: jax.Array, step: jax.Array) -> jax.Array:
        x, label, weight = batch(device, key, step)
        return jnp.sum(weight * cross_entropy(model.logits(params, x, jax.random.fold_in(key, step)), label))

    problem = Problem(shares.sizes, steps, loss, model.unravel)
    if (config.model, form_of(config)) != ("mlp", "lean") or config.precision == "bfloat16":
        return problem

    from fl_jax.models.gram_sgd import gram_sgd, steps_at_once  # it imports Flax, which is slow

    def fast_sgd(rate: float, device: jax.Array, start: jax.Array, key: jax.Array, theta: jax.Array) -> Trained:
        batches = functools.partial(batch, device, key)
        return gram_sgd(model.unravel(start), batches, cross_entropy, rate, steps[device], at_once, theta)

    at_once = steps_at_once(config.batch_size)
    return problem._replace(fast_sgd=fast_sgd) if at_once > 1 else problem


def accuracy(config: FLConfig, data: Dataset, samples: Samples, theta: jax.Array) -> jax.Array:
    """The share of `samples` that the model labels rightly."""
    model, count = classifier(config, data), len(samples.label)
    params, size = model.unravel(theta), min(count, 512 if is_wide(config) else 32)

    def correct(first: jax.Array) -> jax.Array:
        index = first + jnp.arange(size)
        x, label = data.batch(samples, jnp.minimum(index, count - 1))
        return jnp.sum((model.logits(params, x).argmax(-1) == label) & (index < count))

    return jax.lax.map(correct, jnp.arange(0, count, size)).sum() / count
