"""ResNet-18 in its CIFAR form (a 3x3 stem and no pool), with GroupNorm, as batch statistics are not broadcast."""

import math

import flax.linen as nn
import jax

from fl_jax.models.layers import dense, square_conv, with_channels

GROUPS = 2


class ConvNorm(nn.Module):
    features: int
    size: int
    stride: int
    scale_init: nn.initializers.Initializer = nn.initializers.ones

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        conv = square_conv(
            x.shape[-1], self.features, self.size, strides=self.stride, padding=self.size // 2, use_bias=False
        )
        nn.share_scope(self, conv)  # the kernel is stored under this module's own name
        groups = math.gcd(GROUPS, self.features)
        return nn.GroupNorm(groups, epsilon=1e-5, scale_init=self.scale_init, name="norm")(conv(x))


class Block(nn.Module):
    features: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        y = nn.relu(ConvNorm(self.features, 3, self.stride, name="first")(x))
        # A block starts as its shortcut, which speeds up the first rounds.
        y = ConvNorm(self.features, 3, 1, nn.initializers.zeros, name="second")(y)
        if self.stride > 1:
            x = ConvNorm(self.features, 1, self.stride, name="shortcut")(x)
        return nn.relu(x + y)


class ResNet18(nn.Module):
    """At width 64 and ten classes it has 11,173,962 parameters."""

    classes: int
    width: int = 64

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.relu(ConvNorm(self.width, 3, 1, name="stem")(with_channels(x)))
        for index, stride in enumerate((1, 1, 2, 1, 2, 1, 2, 1)):
            x = Block(self.width << (index // 2), stride, name=f"block{index}")(x)
        return dense(x.mean((1, 2)), self.classes, "output")
