"""The built-in models. Each entry builds a Flax module; Flax is slow to import, so that waits until one is needed."""

from collections.abc import Callable
from typing import Any

from sweep_jax.layout import form_of


def _mlp(config: Any, classes: int) -> Any:
    from fl_jax.models.mlp import MLP

    return MLP(classes, config.width, form_of(config))


def _cnn(config: Any, classes: int) -> Any:
    from fl_jax.models.cnn import CNN

    return CNN(classes, form_of(config))


def _resnet18(config: Any, classes: int) -> Any:
    from fl_jax.models.resnet import ResNet18

    return ResNet18(classes, config.width, form_of(config))


MODELS: dict[str, Callable[[Any, int], Any]] = {"mlp": _mlp, "cnn": _cnn, "resnet18": _resnet18}
