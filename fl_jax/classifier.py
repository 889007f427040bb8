"""A Flax module as the devices' losses: flat parameters, a loss on minibatches, and accuracy."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from fl_jax.config import FLConfig
from fl_jax.data.dataset import Dataset, Samples
from fl_jax.learning.batches import minibatch
from fl_jax.learning.losses import LOSSES
from fl_jax.learning.partitions import Shares
from fl_jax.local import Problem, Trained
from fl_jax.models import MODELS
from sweep_jax import InputError
from sweep_jax.layout import form_of, is_wide
from sweep_jax.parts.slots import is_module, mode_arguments
from sweep_jax.types import PyTree


@dataclasses.dataclass(frozen=True)
class Classifier:
    module: Any
    sample_shape: tuple[int, ...]
    classes: int
    precision: str

    def _mode(self, train: bool) -> dict[str, bool]:
        return mode_arguments(self.module, train)

    def _init(self, key: jax.Array) -> tuple[jax.Array, PyTree]:
        return self.module.init_with_output(key, jnp.zeros((2, *self.sample_shape), jnp.float32), **self._mode(False))

    @functools.cached_property
    def shapes(self) -> PyTree:
        """The parameters' shapes. Refuses a module that cannot be trained here."""
        name = f"--model={type(self.module).__name__}"
        logits, variables = jax.eval_shape(lambda: self._init(jax.random.key(0)))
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

    def unravel(self, theta: jax.Array) -> PyTree:
        """(d,) -> the module's nested parameters."""
        leaves, structure = jax.tree.flatten(self.shapes)
        ends = np.cumsum([math.prod(leaf.shape) for leaf in leaves])
        parts = [theta[end - leaf.size : end].reshape(leaf.shape) for leaf, end in zip(leaves, ends, strict=True)]
        return jax.tree.unflatten(structure, parts)

    def logits(self, params: PyTree, x: jax.Array, dropout_key: jax.Array | None = None) -> jax.Array:
        """(batch, classes) from standardised samples. With a key, the module runs in training mode."""
        if self.precision == "bfloat16":
            params, x = jax.tree.map(lambda array: array.astype(self.precision), (params, x))
        rngs = None if dropout_key is None else {"dropout": dropout_key}
        return self.module.apply({"params": params}, x, rngs=rngs, **self._mode(rngs is not None)).astype(float)


_cached = functools.lru_cache(maxsize=32)(Classifier)


def classifier(config: FLConfig, data: Dataset) -> Classifier:
    module = MODELS.module(config, classes=data.classes)
    if not is_module(module):
        raise InputError(f"it gives a {type(module).__name__}, where a Flax module is needed")
    # A user's module may have been edited since it was last seen.
    return (_cached if isinstance(config.model, str) else Classifier)(
        module, data.sample_shape, data.classes, config.precision
    )


@jax.jit
def _blank_theta(config: FLConfig, data: Dataset) -> jax.Array:
    return jnp.zeros(classifier(config, data).size)


def parameter_count(config: FLConfig, data: Dataset) -> int:
    """d. A user's module is traced once for all the runs of a compile group."""
    if isinstance(config.model, str):
        return classifier(config, data).size
    return _blank_theta.eval_shape(config, data).size


def classification(config: FLConfig, data: Dataset, shares: Shares) -> Problem:
    """F_k is the mean loss over device k's share. An epoch's last batch may be smaller than the others."""
    model, starts, sample_loss = classifier(config, data), shares.starts, functools.partial(LOSSES.call, config)
    sizes = jnp.maximum(shares.sizes, 1)  # a device that a user's partition leaves empty has weight 0
    if config.local_epochs is None:
        steps_in_pass = jnp.ones_like(shares.sizes)
        steps = steps_in_pass * jnp.asarray(config.local_steps)
    else:
        steps_in_pass = -(-sizes // config.batch_size)
        steps = steps_in_pass * config.local_epochs

    def batch(device: jax.Array, key: jax.Array, step: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        position, weight = minibatch(sizes[device], config.batch_size, steps_in_pass[device], key, step)
        return *data.batch(data.train, shares.samples[starts[device] + position]), weight

    def loss(params: PyTree, device: jax.Array, key: jax.Array, step: jax.Array) -> jax.Array:
        x, label, weight = batch(device, key, step)
        return jnp.sum(weight * sample_loss(model.logits(params, x, jax.random.fold_in(key, step)), label))

    problem = Problem(shares.sizes, steps, loss, model.unravel)
    if (config.model, form_of(config)) != ("mlp", "lean") or config.precision == "bfloat16":
        return problem

    from fl_jax.models.gram_sgd import gram_sgd, steps_at_once  # it imports Flax, which is slow

    def fast_sgd(rate: float, device: jax.Array, start: jax.Array, key: jax.Array, theta: jax.Array) -> Trained:
        batches = functools.partial(batch, device, key)
        return gram_sgd(model.unravel(start), batches, sample_loss, rate, steps[device], at_once, theta)

    at_once = steps_at_once(config.batch_size)
    return problem._replace(fast_sgd=fast_sgd) if at_once > 1 else problem


def _in_blocks(
    config: FLConfig, data: Dataset, samples: Samples, theta: jax.Array, use: Callable[..., jax.Array]
) -> jax.Array:
    """Stack `use(logits, label, is_real)` over blocks of samples, the last of which is padded."""
    model, count = classifier(config, data), len(samples.label)
    params, size = model.unravel(theta), min(count, 512 if is_wide(config) else 32)

    def block(first: jax.Array) -> jax.Array:
        index = first + jnp.arange(size)
        x, label = data.batch(samples, jnp.minimum(index, count - 1))
        return use(model.logits(params, x), label, index < count)

    return jax.lax.map(block, jnp.arange(0, count, size))


def accuracy(config: FLConfig, data: Dataset, samples: Samples, theta: jax.Array) -> jax.Array:
    """The share of `samples` that the model labels rightly."""
    right = _in_blocks(
        config, data, samples, theta, lambda logits, label, real: ((logits.argmax(-1) == label) & real).sum()
    )
    return right.sum() / len(samples.label)


def all_logits(config: FLConfig, data: Dataset, samples: Samples, theta: jax.Array) -> jax.Array:
    """(samples, classes)."""
    return jax.lax.collapse(_in_blocks(config, data, samples, theta, lambda logits, *_: logits), 0, 2)[
        : len(samples.label)
    ]
