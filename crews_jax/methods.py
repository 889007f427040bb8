"""The nine methods: CREWS, its ablations and its baselines, as parts for one training round."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import flax.linen as nn
import jax

from crews_jax.data.views import Views
from crews_jax.learning.objectives import fused_loss, separate_loss
from crews_jax.models.aggregator import SetAggregator
from crews_jax.models.architecture import LOSSES, Networks
from crews_jax.models.baselines import efficientfi, fewsense, onefi, plugvfl
from crews_jax.models.embedding import ReceiverEmbedding
from crews_jax.models.encoders import ENCODERS
from sweep_jax.layout import form_of

if TYPE_CHECKING:
    from crews_jax.config import CrewsConfig

AGGREGATORS = {"mean": SetAggregator}


def backbone(config: "CrewsConfig", classes: int) -> tuple[nn.Module, nn.Module]:
    """Eq 2 and Eq 6, or the user's own modules in their place."""
    encoder = ENCODERS[config.encoder](form=form_of(config)) if isinstance(config.encoder, str) else config.encoder
    if not isinstance(config.aggregator, str):
        return encoder, config.aggregator
    tag = ReceiverEmbedding if config.identity else None
    return encoder, AGGREGATORS[config.aggregator](classes, tag, form_of(config))


def keep_all(config: "CrewsConfig", present: jax.Array, key: jax.Array) -> jax.Array:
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

    modules: Callable[["CrewsConfig", int], tuple[nn.Module, nn.Module]] = backbone
    nominal_loss: Callable[..., jax.Array] = fused_loss
    thin: Callable[["CrewsConfig", jax.Array, jax.Array], jax.Array] = keep_all
    replays: bool = False
    aligns: bool = False
    adapt: Callable[..., Any] | None = None
    learning_rate: float = 6e-3


METHODS = {
    "crews": Method(replays=True, aligns=True),
    "backbone": Method(),
    "replay": Method(replays=True),
    "epa": Method(aligns=True),
    "plugvfl": Method(thin=plugvfl.drop_receivers),
    "plugvfl_epa": Method(thin=plugvfl.drop_receivers, aligns=True),
    "onefi": Method(onefi.modules, learning_rate=3e-3),
    "fewsense": Method(fewsense.modules, nominal_loss=separate_loss, adapt=fewsense.adapt),
    "efficientfi": Method(efficientfi.modules),
}


def networks_of(config: "CrewsConfig", data: Views) -> Networks:
    loss = LOSSES[config.loss] if isinstance(config.loss, str) else config.loss
    return Networks(*METHODS[config.method].modules(config, data.classes), loss, config.precision)
