"""How a user's part is tried in each slot of `CrewsConfig`, on abstract arrays of the run's own sizes."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from crews_jax.algorithm import train_round
from crews_jax.config import CrewsConfig
from crews_jax.data.views import Views
from crews_jax.learning.alignment import ALIGNMENTS
from crews_jax.learning.metrics import METRICS
from crews_jax.learning.optimizers import OPTIMIZERS
from crews_jax.learning.replay import REPLAYS, Participation
from crews_jax.methods import METHODS, networks_of
from crews_jax.models.architecture import LOSSES, Networks
from crews_jax.network import availability, subsets
from crews_jax.state import init
from sweep_jax import InputError
from sweep_jax.parts.metrics import try_metrics
from sweep_jax.parts.slots import Slot, mode_arguments
from sweep_jax.parts.trial import expect, optimizer_step, unknown, unknown_key, unknown_like, with_state
from sweep_jax.schedules import SCHEDULES
from sweep_jax.types import PyTree


def _with_gradient(function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    value, pull_back = jax.vjp(function, *arguments)
    return value, pull_back(unknown_like(value))


def _params(variables: PyTree) -> PyTree:
    if mutable := sorted(set(variables) - {"params", "losses"}):
        raise InputError(
            f"it keeps mutable state ({', '.join(mutable)}), which is not trained or aligned. "
            "Use a layer without it, such as GroupNorm in place of BatchNorm"
        )
    return variables.get("params", {})


def _encoder_of(networks: Networks, data: Views) -> PyTree:
    x, key = unknown((2, *data.view_shape)), unknown_key()
    first = _params(networks.encoder.init(unknown_key(), x, **networks.at_rest))
    params = unknown_like(first)
    z = networks.encode(params, x)
    if getattr(z, "shape", ())[:1] != (2,):
        raise InputError(f"it gives {getattr(z, 'shape', type(z).__name__)} for two samples, where (2, ...) is needed")
    return first, z, _with_gradient(lambda params: networks.encode_in_training(params, x, key), params)


def _server_of(networks: Networks, data: Views) -> PyTree:
    count, shape = data.receivers, jax.eval_shape(lambda: _encoder_of(networks, data))[1].shape
    z, present, order = unknown((count, *shape)), unknown((count, 2), bool), unknown((count,), "int32")
    variables = networks.server.init(unknown_key(), z, present, order, **mode_arguments(networks.server, False))
    first, logits = _params(variables), jnp.zeros((2, data.classes))
    params = unknown_like(first)
    fused = _with_gradient(lambda params, z: expect(networks.fuse(params, z, present, order), logits), params, z)
    alone = _with_gradient(lambda params, z: networks.alone(params, z, present), params, z)
    if hasattr(networks.server, "in_training"):
        trained = functools.partial(networks.fuse_in_training, present=present, order=order)
        fused = fused, _with_gradient(lambda params, z: expect(trained(params, z), logits), params, z)
    return first, fused, alone, networks.over_subsets(params, z, present, unknown((3, count), bool))


def _loss(config: CrewsConfig, data: Views) -> PyTree:
    label = unknown((3,), "int32")
    return _with_gradient(lambda logits: expect(LOSSES.call(config, logits, label), label), unknown((3, data.classes)))


def _participation(data: Views) -> Participation:
    return Participation(*(unknown((data.receivers,), "int32") for _ in range(2)))


def _stateful(config: CrewsConfig, data: Views, slot: Slot, *arguments: object, like: PyTree) -> PyTree:
    value, rest = with_state(config, slot, arguments, {"receivers": data.receivers})
    return expect(value, like, same_type=slot is ALIGNMENTS), rest


def _encoders(config: CrewsConfig, data: Views) -> PyTree:
    one = jax.eval_shape(lambda: _encoder_of(networks_of(config, data), data))[0]
    return jax.tree.map(lambda leaf: unknown((data.receivers, *leaf.shape), leaf.dtype), one)


def _alignment(config: CrewsConfig, data: Views) -> PyTree:
    encoders = _encoders(config, data)
    return _stateful(config, data, ALIGNMENTS, encoders, _participation(data), like=encoders)


def _replay(config: CrewsConfig, data: Views) -> PyTree:
    present = unknown((data.receivers,), bool)
    return _stateful(config, data, REPLAYS, _participation(data), present, like=present)


def _condition(name: str, config: CrewsConfig, data: Views) -> PyTree:
    traced = []
    training = dataclasses.replace(config, condition=getattr(config, name), test_condition=None)
    for each in (training, availability.at_test(training)[1]):
        arguments = (each, data, unknown_key(), unknown(dtype=int))
        drawn, rest = with_state(each, availability.CONDITIONS, arguments, {"receivers": data.receivers})
        arrivals = availability.as_arrivals(drawn, data.receivers)
        for field in ("present", "order"):
            expect(getattr(arrivals, field), jnp.zeros(data.receivers), f"it gives {field} of")
        law = availability.condition_of(each.condition).law
        traced += [arrivals, rest, law(each, data) if law and data.receivers <= subsets.MAX_ENUMERATED else None]
    return traced


def _one_round(config: CrewsConfig, data: Views) -> PyTree:
    return train_round(config, data, init(config, data, unknown_key()), unknown_key(), unknown(dtype=int))


def _method(config: CrewsConfig, data: Views) -> PyTree:
    networks, adapt = networks_of(config, data), METHODS.of(config).adapt
    first, *rest = _server_of(networks, data)
    shape = (data.receivers, data.classes, max(config.shots, 1))
    features = jax.eval_shape(lambda: _encoder_of(networks, data))[1].size // 2
    adapted = adapt and adapt(unknown_like(first), unknown((*shape, features)), unknown(shape, bool))
    return first, rest, adapted, _encoder_of(networks, data), _one_round(config, data)


def _metrics(config: CrewsConfig, data: Views) -> PyTree:
    state, record = jax.eval_shape(lambda: _one_round(config, data))
    state, record = state._replace(parts={}), record._replace(metrics={})
    return try_metrics(METRICS, config, state, record, data.classes, receivers=data.receivers)


TRIALS: dict[str, Callable[[CrewsConfig, Views], PyTree]] = {
    "method": _method,
    "encoder": lambda config, data: _encoder_of(
        networks_of(dataclasses.replace(config, aggregator="mean"), data), data
    ),
    "aggregator": lambda config, data: _server_of(networks_of(config, data), data),
    "optimizer": lambda config, data: optimizer_step(
        OPTIMIZERS.call(config, unknown()), jax.tree.map(lambda rows: rows[0], _encoders(config, data))
    ),
    "schedule": lambda config, data: _stateful(config, data, SCHEDULES, unknown(), like=0.0),
    "loss": _loss,
    "alignment": _alignment,
    "replay": _replay,
    "condition": functools.partial(_condition, "condition"),
    "test_condition": functools.partial(_condition, "test_condition"),
    "metrics": _metrics,
}
