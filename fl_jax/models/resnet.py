"""ResNet-18 in its CIFAR form (a 3x3 stem and no pool), with GroupNorm, as batch statistics are not broadcast."""

import math
from collections.abc import Callable

import flax.linen as nn
import jax

from fl_jax.models.group_norm import MatmulGroupNorm
from fl_jax.models.layers import dense, uniform, with_channels
from fl_jax.models.lean_norm import LeanGroupNorm
from fl_jax.models.matmul_convolution import matmul_convolve
from sweep_jax.kernels.grouped_convolution import convolve, grouped_convolve

GROUPS = 2

_FORMS: dict[str, tuple[Callable[..., jax.Array], Callable[..., nn.Module]]] = {
    "plain": (convolve, nn.GroupNorm),
    "lean": (grouped_convolve, LeanGroupNorm),
    "product": (matmul_convolve, MatmulGroupNorm),
}


class ConvNorm(nn.Module):
    features: int
    size: int
    stride: int
    form: str
    scale_init: nn.initializers.Initializer = nn.initializers.ones

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", uniform(math.prod(shape[:3])), shape)
        convolution, norm = _FORMS[self.form]
        x = convolution(x, kernel, self.stride, self.size // 2)
        return norm(math.gcd(GROUPS, self.features), epsilon=1e-5, scale_init=self.scale_init, name="norm")(x)


class Block(nn.Module):
    features: int
    stride: int
    form: str

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        y = nn.relu(ConvNorm(self.features, 3, self.stride, self.form, name="first")(x))
        # A block starts as its shortcut, which speeds up the first rounds.
        y = ConvNorm(self.features, 3, 1, self.form, nn.initializers.zeros, name="second")(y)
        if self.stride > 1:
            x = ConvNorm(self.features, 1, self.stride, self.form, name="shortcut")(x)
        return nn.relu(x + y)


class ResNet18(nn.Module):
    """At width 64 and ten classes it has 11,173,962 parameters."""

    classes: int
    width: int = 64
    form: str = "product"

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.relu(ConvNorm(self.width, 3, 1, self.form, name="stem")(with_channels(x)))
        for index, stride in enumerate((1, 1, 2, 1, 2, 1, 2, 1)):
            x = Block(self.width << (index // 2), stride, self.form, name=f"block{index}")(x)
        return dense(x.mean((1, 2)), self.classes, "output", self.form)
