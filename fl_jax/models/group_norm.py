"""GroupNorm for a CPU, where XLA sums over an image's positions far faster as a matrix product than as a reduction."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from sweep_jax.kernels.barriers import written_out


def _sum_positions(x: jax.Array) -> jax.Array:
    """(batch, positions, C) -> (batch, C). With one row of ones, XLA would leave its fast product."""
    return (jnp.ones((len(x), 2, x.shape[1]), x.dtype) @ written_out(x))[:, 0]


@jax.custom_vjp
def _sums(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    return _sum_positions(x), _sum_positions(x * x)


_sums.defvjp(lambda x: (_sums(x), x), lambda x, slopes: (slopes[0][:, None] + 2 * x * slopes[1][:, None],))


@jax.custom_vjp
def _affine(x: jax.Array, gain: jax.Array, shift: jax.Array) -> jax.Array:
    return x * gain[:, None] + shift[:, None]


_affine.defvjp(
    lambda x, gain, shift: (_affine(x, gain, shift), (x, gain)),
    lambda saved, slope: (slope * saved[1][:, None], _sum_positions(slope * saved[0]), _sum_positions(slope)),
)


class MatmulGroupNorm(nn.Module):
    """`flax.linen.GroupNorm` on (batch, H, W, C), with the same parameters. It computes in float32 or better."""

    groups: int
    epsilon: float
    scale_init: nn.initializers.Initializer = nn.initializers.ones

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        batch, channels = len(images), images.shape[-1]
        scale = self.param("scale", self.scale_init, (channels,), jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (channels,), jnp.float32)
        x = images.reshape(batch, -1, channels).astype(jnp.promote_types(images.dtype, jnp.float32))
        mean, square = (
            jnp.repeat(total.reshape(batch, self.groups, -1).mean(2) / x.shape[1], channels // self.groups, axis=1)
            for total in _sums(x)
        )
        gain = scale * jax.lax.rsqrt(jnp.maximum(square - mean**2, 0) + self.epsilon)
        return _affine(x, gain, bias - mean * gain).reshape(images.shape).astype(images.dtype)
