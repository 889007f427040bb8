"""The methods: CREWS, its ablations and its baselines, as parts for one training round."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax

from crews_jax.data.views import Views
from crews_jax.learning.objectives import fused_loss, separate_loss
from crews_jax.models.aggregator import SetAggregator
from crews_jax.models.architecture import LOSSES, Networks
from crews_jax.models.baselines import efficientfi, fewsense, linear, onefi, plugvfl
from crews_jax.models.embedding import ReceiverEmbedding
from crews_jax.models.encoders import ENCODERS
from crews_jax.models.settings import ModelSettings
from crews_jax.models.voting import VotingAggregator
from crews_jax.models.wide import WideAggregator
from sweep_jax import InputError
from sweep_jax.layout import form_of
from sweep_jax.parts.slots import Slot, bound, is_module


def _set_mean(classes: int, config: ModelSettings) -> nn.Module:
    return SetAggregator(classes, ReceiverEmbedding if config.identity else None)


AGGREGATORS: Slot[Callable[..., nn.Module]] = Slot(
    "aggregator",
    "a flax.linen.Module (z, present, order) -> logits (sample, class), or a function (classes) that gives one",
    {
        "mean": _set_mean,
        "wide": lambda classes, config: WideAggregator(classes, config.identity),
        "voting": lambda classes, config: VotingAggregator(classes, config.identity),
    },
    needs=(),
)


def backbone(config: ModelSettings, classes: int) -> tuple[nn.Module, nn.Module]:
    """Eq 2 and Eq 6, or the user's own modules in their place."""
    return ENCODERS.module(config, classes=classes), AGGREGATORS.module(config, classes=classes)


def keep_all(config: ModelSettings, present: jax.Array, key: jax.Array) -> jax.Array:
    return present


@dataclasses.dataclass(frozen=True)
class Method:
    """What sets a method apart.

    Attributes:
        modules: Its encoder and server, from the config and the number of classes.
        nominal_loss: Its loss on the features that have just arrived.
        thin: Which of the receivers that arrived take part in a training round.
        replays, aligns: Whether it uses Eq 10-15, and Eq 9.
        adapt: Refits the server to a few labelled samples at test time.
        learning_rate: Its default, chosen on validation data by `experiments.crews.tuning`. The methods on the backbone
            all take that of CREWS, so that two of them differ only in their mechanism.
    """

    modules: Callable[[ModelSettings, int], tuple[nn.Module, nn.Module]] = backbone
    nominal_loss: Callable[..., jax.Array] = fused_loss
    thin: Callable[[ModelSettings, jax.Array, jax.Array], jax.Array] = keep_all
    replays: bool = False
    aligns: bool = False
    adapt: Callable[..., Any] | None = None
    learning_rate: float = 6e-3


METHODS: Slot[Method] = Slot(
    "method",
    "an instance of crews_jax.methods.Method",
    {
        "crews": Method(replays=True, aligns=True),
        "backbone": Method(),
        "replay": Method(replays=True),
        "epa": Method(aligns=True),
        "plugvfl": Method(thin=plugvfl.drop_receivers),
        "plugvfl_epa": Method(thin=plugvfl.drop_receivers, aligns=True),
        "onefi": Method(onefi.modules, learning_rate=3e-3),
        "fewsense": Method(fewsense.modules, nominal_loss=separate_loss, adapt=fewsense.adapt),
        "efficientfi": Method(efficientfi.modules),
        "linear": Method(linear.modules, learning_rate=3e-3),
    },
    needs=tuple(field.name for field in dataclasses.fields(Method)),
)


def networks_of(config: ModelSettings, data: Views) -> Networks:
    encoder, server = METHODS.of(config).modules(config, data.classes)
    if strangers := [type(each).__name__ for each in (encoder, server) if not is_module(each)]:
        raise InputError(f"it gives a {strangers[0]}, where a Flax module is needed")
    return Networks(encoder, server, bound(LOSSES.of(config), 2, config=config), config.precision, form_of(config))
