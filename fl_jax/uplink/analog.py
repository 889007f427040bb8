"""Truncated channel inversion, to one antenna. Fading is CN(0, 1), drawn anew for each symbol.

A device knows its h, sends sqrt(rho) s_k / (sqrt(beta_k) h), and is silent where |h|^2 < g.
"""

import jax
import jax.numpy as jnp
import numpy as np

from fl_jax.phy import draws
from fl_jax.uplink.signals import UplinkSettings, power_of
from sweep_jax.types import Numbers

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(48)


def exponential_integral(g: Numbers) -> jax.Array:
    """E1(g), the integral of exp(-g e^u) over u > 0. A fixed rule compiles far faster than JAX's series."""
    half = jnp.log1p(30 / g) / 2
    return half * jnp.sum(_WEIGHTS * jnp.exp(-g * jnp.exp(half * (_NODES + 1))))


def received_power(config: UplinkSettings, path_gains: jax.Array) -> jax.Array:
    """rho = P min(beta) / E1(g), at which the weakest device spends P on a symbol of power 1."""
    return power_of(config) * path_gains.min() / exponential_integral(config.cutoff)


def variances(config: UplinkSettings, energy: jax.Array, signal: jax.Array, path_gains: jax.Array) -> jax.Array:
    """(2, s), whose two rows add up to S (e^g - 1) + e^(2g) / rho."""
    return energy * jnp.expm1(config.cutoff) + jnp.exp(2 * config.cutoff) / (2 * received_power(config, path_gains))


def transmitted(config: UplinkSettings, symbols: jax.Array, path_gains: jax.Array, h: jax.Array) -> jax.Array:
    """What leaves the devices, (K, s), under the fading h (K, s)."""
    inverted = jnp.sqrt(received_power(config, path_gains) / path_gains)[:, None] * symbols / h
    return jnp.where(jnp.abs(h) ** 2 < config.cutoff, 0, inverted)


def estimate(config: UplinkSettings, symbols: jax.Array, path_gains: jax.Array, key: jax.Array) -> jax.Array:
    """y / (sqrt(rho) e^-g), (s,), from symbols (K, s)."""
    h = draws.complex_normal(key, jnp.arange(symbols.size).reshape(symbols.shape), draws.FADING)
    arriving = jnp.sqrt(path_gains)[:, None] * h * transmitted(config, symbols, path_gains, h)
    y = arriving.sum(axis=0) + draws.complex_normal(key, jnp.arange(symbols.shape[1]))
    return y * jnp.exp(config.cutoff) / jnp.sqrt(received_power(config, path_gains))
