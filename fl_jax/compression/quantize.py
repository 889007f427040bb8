"""Round each entry at random to a few bits."""

import jax
import jax.numpy as jnp

from fl_jax.compression.payload import FLOAT_BITS, Compressed, CompressionSettings
from fl_jax.phy import draws


def quantize(vector: jax.Array, key: jax.Array, config: CompressionSettings) -> Compressed:
    """To one of 2^b even levels from -max|x| to max|x|, with no bias. It takes b d bits, and 32 for the scale.

    Error feedback diverges if an error can exceed its vector. There the scale that is sent is the least-squares one.
    """
    peak, steps = jnp.abs(vector).max(), 2.0**config.bits - 1
    place = (vector / jnp.where(peak > 0, peak, 1) + 1) / 2 * steps
    lots = (draws.threefry(key, jnp.arange(len(vector)), 0)[0] >> 8).astype(vector.dtype) * 2.0**-24
    levels = 2 * (jnp.floor(place) + (lots < place - jnp.floor(place))) / steps - 1
    scale = jnp.sum(levels * vector) / jnp.sum(levels**2) if config.error_feedback else peak
    return Compressed(scale * levels, config.bits * float(len(vector)) + FLOAT_BITS)
