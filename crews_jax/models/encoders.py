"""The local encoder f_k of Eq 2. The paper gives no architecture, so this one is the project's own."""

from collections.abc import Callable

import flax.linen as nn
import jax

from crews_jax.models.layers import Linear, TimeConv, flatten
from crews_jax.models.wide import WideEncoder
from sweep_jax.layout import form_of
from sweep_jax.parts.slots import Slot


class ConvEncoder(nn.Module):
    """Two convolutions over time and a linear map: a view (sample, time, feature) to z (sample, 32)."""

    channels: int = 32
    features: int = 32
    form: str = "lean"

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        first, second = (TimeConv(self.channels, stride=2, form=self.form, name=f"conv_{n}") for n in (1, 2))
        linear = Linear(self.features, form=self.form, name="linear")
        if self.form == "fused":
            from crews_jax.models import fused_encoder as fused  # Pallas is slow to import

            if fused.fits(x):
                last, bias = linear.weights(-(-x.shape[1] // 4) * self.channels)
                layers = *first.taps.weights(3 * x.shape[2]), *second.weights(self.channels)
                weights = fused.Weights(*layers, last.reshape(-1, self.channels, self.features))
                return fused.fused_encoder(flatten(x), weights, jax.default_matmul_precision.value) + bias
        return linear(flatten(nn.relu(second(nn.relu(first(x))))))


ENCODERS: Slot[Callable[..., nn.Module]] = Slot(
    "encoder",
    "a flax.linen.Module from a view (sample, time, feature) to z (sample, ...), or a function that gives one",
    {"conv": lambda config: ConvEncoder(form=form_of(config)), "wide": lambda config: WideEncoder(form_of(config))},
    needs=(),
)
