"""A Flax module as the devices' losses: flat parameters and batch statistics, and a loss on minibatches."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from fl_jax.config import FLConfig
from fl_jax.data.dataset import Dataset
from fl_jax.learning.batches import minibatch
from fl_jax.learning.gram_sgd import gram_sgd, steps_at_once
from fl_jax.learning.losses import LOSSES
from fl_jax.learning.partitions import Shares
from fl_jax.local import Problem, Trained
from fl_jax.models import MODELS
from fl_jax.models.from_nnx import FromNNX, is_nnx
from sweep_jax import InputError, faster
from sweep_jax.layout import form_of
from sweep_jax.parts.slots import asks_for, call, is_module, mode_arguments
from sweep_jax.rewrite.first_layer import first_layer
from sweep_jax.types import PyTree


@dataclasses.dataclass(frozen=True)
class Classifier:
    module: Any
    sample_shape: tuple[int, ...]
    classes: int
    precision: str
    form: str = "plain"
    takes_tokens: bool = False
    labels_each_position: bool = False

    def _mode(self, train: bool) -> dict[str, bool]:
        return mode_arguments(self.module, train)

    def _init(self, key: jax.Array) -> tuple[jax.Array, PyTree]:
        x = jnp.zeros((2, *self.sample_shape), jnp.int32 if self.takes_tokens else jnp.float32)
        return self.module.init_with_output(key, x, **self._mode(False))

    @functools.cached_property
    def _variables(self) -> PyTree:
        """The shapes of each collection. Refuses a module that cannot be trained here."""
        name = f"--model={type(self.module).__name__}"
        logits, variables = jax.eval_shape(lambda: self._init(jax.random.key(0)))
        if "params" not in variables:
            raise InputError(f"{name} has no parameters.")
        if not all(jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in jax.tree.leaves(variables)):
            raise InputError(f"{name} has variables that are not real numbers, and so cannot be sent or averaged.")
        needed = (2, *self.sample_shape[: self.labels_each_position], self.classes)
        if (shape := getattr(logits, "shape", type(logits).__name__)) != needed:
            raise InputError(f"{name} gives {shape} for 2 samples; the data needs logits of shape {needed}.")
        return dict(variables)

    @property
    def shapes(self) -> PyTree:
        """The parameters' shapes."""
        return self._variables["params"]

    @property
    def has_statistics(self) -> bool:
        """Whether it has collections beside its parameters, as BatchNorm makes."""
        return len(self._variables) > 1

    @property
    def size(self) -> int:
        """d, the number of parameters."""
        return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(self.shapes))

    def init(self, key: jax.Array) -> jax.Array:
        """theta(0), (d,)."""
        return ravel_pytree(self._init(key)[1]["params"])[0].astype(float)

    def init_statistics(self, key: jax.Array) -> jax.Array | None:
        """The other collections as one vector, (m,)."""
        return ravel_pytree(_others(self._init(key)[1]))[0].astype(float) if self.has_statistics else None

    def unravel(self, theta: jax.Array) -> PyTree:
        """(d,) -> the module's nested parameters."""
        return _unravel(self.shapes, theta)

    def logits(
        self, params: PyTree, x: jax.Array, dropout_key: jax.Array | None = None, statistics: jax.Array | None = None
    ) -> jax.Array:
        """(batch, classes) from standardised samples. With a key, the module runs in training mode."""
        return self.logits_and_statistics(params, x, dropout_key, statistics)[0]

    def logits_and_statistics(
        self, params: PyTree, x: jax.Array, dropout_key: jax.Array | None, statistics: jax.Array | None
    ) -> tuple[jax.Array, jax.Array | None]:
        """As `logits`, with the statistics that a step of training leaves."""
        return faster(self.as_written, self.form)(params, x, dropout_key, statistics)

    def as_written(
        self, params: PyTree, x: jax.Array, dropout_key: jax.Array | None, statistics: jax.Array | None
    ) -> tuple[jax.Array, jax.Array | None]:
        """`logits_and_statistics` in the plain form."""
        if self.precision == "bfloat16":
            params = jax.tree.map(lambda array: array.astype(self.precision), params)
            x = x if self.takes_tokens else x.astype(self.precision)
        rngs = None if dropout_key is None else {"dropout": dropout_key}
        options = {"rngs": rngs, **self._mode(rngs is not None)}
        if statistics is None:
            return self.module.apply({"params": params}, x, **options).astype(float), None
        others = jax.tree.map_with_path(_as_variance, _unravel(_others(self._variables), statistics))
        logits, others = self.module.apply({"params": params, **others}, x, mutable=list(others), **options)
        return logits.astype(float), ravel_pytree(others)[0].astype(statistics.dtype)


def _others(variables: PyTree) -> PyTree:
    return {name: values for name, values in variables.items() if name != "params"}


def _as_variance(path: tuple[Any, ...], values: jax.Array) -> jax.Array:
    """Noise on a link can take a variance below 0, which a receiver knows that it cannot be."""
    return jnp.maximum(values, 0) if getattr(path[-1], "key", None) == "var" else values


def _unravel(shapes: PyTree, vector: jax.Array) -> PyTree:
    leaves, structure = jax.tree.flatten(shapes)
    ends = np.cumsum([math.prod(leaf.shape) for leaf in leaves])
    parts = [vector[end - leaf.size : end].reshape(leaf.shape) for leaf, end in zip(leaves, ends, strict=True)]
    return jax.tree.unflatten(structure, parts)


_cached = functools.lru_cache(maxsize=32)(Classifier)


def _module(config: FLConfig, data: Dataset) -> Any:
    part, offered = MODELS.of(config), {"classes": data.classes, "data": data}
    if is_nnx(part):
        is_builder = "rngs" in asks_for(part)
        return FromNNX(lambda rngs: call(part, rngs=rngs, config=config, **offered) if is_builder else part)
    module = MODELS.module(config, **offered)
    if is_nnx(module):
        return FromNNX(lambda rngs: module)
    if not is_module(module):
        raise InputError(f"it gives a {type(module).__name__}, where a Flax module is needed")
    return module


def classifier(config: FLConfig, data: Dataset) -> Classifier:
    # A user's module may have been edited since it was last seen.
    return (_cached if isinstance(config.model, str) else Classifier)(
        _module(config, data),
        data.sample_shape,
        data.classes,
        config.precision,
        form_of(config),
        bool(data.vocabulary),
        data.labels_each_position,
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

    def batch(device: jax.Array, key: jax.Array, step: jax.Array) -> tuple[jax.Array, jax.Array, PyTree]:
        position, weight = minibatch(
            sizes[device], config.batch_size, steps_in_pass[device], key, step, model.has_statistics
        )
        x, label = data.batch(data.train, shares.samples[starts[device] + position])
        return x, jax.random.fold_in(key, step), (label, weight)

    def batch_loss(logits: jax.Array, targets: tuple[jax.Array, jax.Array]) -> jax.Array:
        label, weight = targets
        if data.labels_each_position:  # a mean over the positions that are not padding
            weight = (weight[:, None] * (label >= 0)).ravel()
            weight, logits, label = (
                weight / weight.sum().clip(1e-30),
                jax.lax.collapse(logits, 0, 2),
                label.clip(0).ravel(),
            )
        return jnp.sum(weight * sample_loss(logits, label))

    def step_loss(
        params: PyTree, device: jax.Array, key: jax.Array, step: jax.Array, statistics: PyTree = None
    ) -> PyTree:
        x, dropout_key, targets = batch(device, key, step)
        logits, statistics = model.logits_and_statistics(params, x, dropout_key, statistics)
        return batch_loss(logits, targets), statistics

    problem = Problem(shares.sizes, steps, lambda *arguments: step_loss(*arguments)[0], model.unravel)
    if model.has_statistics:
        return problem._replace(with_statistics=step_loss)
    if model.form != "lean" or (at_once := steps_at_once(config.batch_size)) < 2:
        return problem
    x, key, _ = jax.eval_shape(batch, 0, jax.eval_shape(jax.random.key, 0), 0)
    params = jax.eval_shape(lambda: model.unravel(jnp.zeros(model.size)))
    layer = first_layer(lambda params, x, key: model.as_written(params, x, key, None)[0], model.form, params, x, key)
    if layer is None or 2 * jax.tree.leaves(params)[layer.place].size < model.size:
        return problem

    def fast_sgd(rate: float, device: jax.Array, start: jax.Array, key: jax.Array, theta: jax.Array) -> Trained:
        batches = functools.partial(batch, device, key)
        return gram_sgd(layer, model.unravel(start), batches, batch_loss, rate, steps[device], at_once, theta)

    return problem._replace(fast_sgd=fast_sgd)
