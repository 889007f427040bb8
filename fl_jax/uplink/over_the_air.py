"""What the analog uplinks share: all devices send at once, and the channel adds their signals.

Device k sends s_k = w_k x_k / a, paired into complex symbols. The scale a is the largest RMS of any w_k x_k, so that no
device exceeds its power, and is known without error.
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp

from fl_jax.phy import draws, symbols
from fl_jax.uplink.signals import Received, Sent, UplinkSettings


@dataclasses.dataclass(frozen=True)
class OverTheAir:
    """An unbiased estimator of sum_k s_k, as a fast model and symbol by symbol.

    Attributes:
        variances: (config, sum_k s_k^2, sum_k s_k, path gains) -> the errors' variances. The sums and the result are
            (2, s), for the real and the imaginary parts.
        estimate: (config, symbols (K, s), path gains, key) -> (s,).
    """

    variances: Callable[[UplinkSettings, jax.Array, jax.Array, jax.Array], jax.Array]
    estimate: Callable[[UplinkSettings, jax.Array, jax.Array, jax.Array], jax.Array]
    superposes = True

    def __call__(self, sent: Sent, key: jax.Array, config: UplinkSettings) -> Received:
        size, slots, weights = sent.vectors.shape[1], sent.in_use.sum(), sent.weights
        squares = sent.vectors**2
        scale = jnp.sqrt(jnp.max(weights**2 * squares.sum(axis=1)) / (2 * slots))
        if config.uplink_channel == "symbol":
            each = jax.vmap(symbols.to_symbols, (0, None))(weights[:, None] * sent.vectors, scale)
            total = symbols.from_symbols(self.estimate(config, each, sent.path_gains, key), scale, size)
        else:
            exact, unit = (
                jnp.matmul(weights, sent.vectors, precision="highest"),
                jnp.where(scale > 0, 2**0.5 * scale, 1),
            )
            sums = jnp.matmul(weights**2, squares, precision="highest") / unit**2, exact / unit
            energy, signal = (jnp.pad(each, (0, size % 2)).reshape(2, -1) for each in sums)
            variance = self.variances(config, energy, signal, sent.path_gains).ravel()[:size]
            noise = symbols.from_symbols(draws.complex_normal(key, jnp.arange(len(sent.in_use))), scale, size)
            total = exact + jnp.sqrt(2 * variance.clip(0)) * noise
        total = jnp.where(symbols.for_parameters(sent.in_use, size), total, 0).astype(sent.vectors.dtype)
        return Received(total[None], jnp.ones(1), slots)
