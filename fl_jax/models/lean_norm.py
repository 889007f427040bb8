"""GroupNorm for an accelerator. Its gradient is written out, so that each direction reads the images only twice."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from sweep_jax.kernels.channels import channelwise


def _group_mean(x: jax.Array, size: int) -> jax.Array:
    """(batch, C) -> (batch, C): the mean of each `size` neighbouring channels."""
    return jnp.repeat(x.reshape(len(x), -1, size).mean(2), size, axis=1)


def _over_images(x: jax.Array) -> jax.Array:
    return x[:, None, None]


def _forward(
    size: int, epsilon: float, x: jax.Array, scale: jax.Array, bias: jax.Array
) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    @channelwise
    def forward(x: jax.Array, scale: jax.Array, bias: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        mean, square = (_group_mean(power.mean((1, 2)), size) for power in (x, x * x))
        inverse = jax.lax.rsqrt(jnp.maximum(square - mean**2, 0) + epsilon)
        return x * _over_images(scale * inverse) + _over_images(bias - mean * scale * inverse), mean, inverse

    y, mean, inverse = forward(x, scale, bias)
    return y, (x, scale, mean, inverse)


def _backward(size: int, epsilon: float, saved: tuple[jax.Array, ...], slope: jax.Array) -> tuple[jax.Array, ...]:
    @channelwise
    def backward(
        x: jax.Array, scale: jax.Array, mean: jax.Array, inverse: jax.Array, slope: jax.Array
    ) -> tuple[jax.Array, ...]:
        by_bias = slope.sum((1, 2))
        by_scale = ((slope * x).sum((1, 2)) - mean * by_bias) * inverse
        shift, tilt = (_group_mean(scale * each, size) * inverse / x[0, ..., 0].size for each in (by_bias, by_scale))
        by_x = slope * _over_images(scale * inverse) - x * _over_images(tilt * inverse)
        return by_x + _over_images(mean * tilt * inverse - shift), by_scale.sum(0), by_bias.sum(0)

    return backward(*saved, slope)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _normalise(size: int, epsilon: float, x: jax.Array, scale: jax.Array, bias: jax.Array) -> jax.Array:
    return _forward(size, epsilon, x, scale, bias)[0]


_normalise.defvjp(_forward, _backward)


class LeanGroupNorm(nn.Module):
    """`flax.linen.GroupNorm` on (batch, H, W, C), with the same parameters. It computes in float32 or better."""

    groups: int
    epsilon: float
    scale_init: nn.initializers.Initializer = nn.initializers.ones

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        channels, dtype = images.shape[-1], jnp.promote_types(images.dtype, jnp.float32)
        scale = self.param("scale", self.scale_init, (channels,), jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (channels,), jnp.float32)
        arrays = (array.astype(dtype) for array in (images, scale, bias))
        return _normalise(channels // self.groups, self.epsilon, *arrays).astype(images.dtype)
