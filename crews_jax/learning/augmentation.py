"""Random changes to a receiver's standardised views, in training only."""

import jax
import jax.numpy as jnp

from crews_jax.learning.settings import LearningSettings
from crews_jax.models.noise import quick_noise


def augmented(config: LearningSettings, x: jax.Array, key: jax.Array) -> jax.Array:
    """x (sample, time, feature), warped in time, scaled, with an offset for each feature, and with noise.

    The offset lasts through a sample. It stands for what differs between people, and no averaging removes.
    """
    samples, frames, features = x.shape

    def noise(stream: int, *shape: int) -> jax.Array:
        return quick_noise(jax.random.fold_in(key, stream), shape)

    if config.time_warp is not None:
        x = warped(x, *frames * config.time_warp / 2 * noise(0, 2, samples))
    if config.gain_noise is not None:
        x *= 1 + config.gain_noise * noise(1, samples, 1, 1)
    if config.offset_noise is not None:
        x += config.offset_noise * noise(2, samples, 1, features)
    if config.input_noise is not None:
        x += config.input_noise * noise(3, *x.shape)
    return x


def warped(x: jax.Array, shift: jax.Array, stretch: jax.Array) -> jax.Array:
    """Read each sample `shift` frames later, and its two ends a further `stretch` outwards, by linear interpolation."""
    time = jnp.arange(x.shape[1])
    place = (time + shift[:, None] + stretch[:, None] * jnp.linspace(-1, 1, len(time))).clip(0, len(time) - 1)
    return jnp.maximum(1 - jnp.abs(place[..., None] - time), 0) @ x
