"""Weigh what a device heard against what it had. This is not in the paper."""

import jax
import jax.numpy as jnp

from fl_jax.broadcast import Reception


def combine(heard: Reception, previous: jax.Array) -> jax.Array:
    """The linear MMSE blend previous + drift / (drift + v) (heard - previous), (d,). Missed entries keep `previous`.

    v is each entry's noise variance. The drift, the mean squared distance from `previous` to the server's model, is
    what the noise does not explain of the received entries' squared differences.
    """
    news = jnp.where(heard.received, heard.value - previous, 0)
    drift = jnp.maximum(jnp.sum(news**2 - heard.variance) / jnp.maximum(heard.received.sum(), 1), 0)
    return previous + jnp.where(heard.variance > 0, drift / (drift + heard.variance), 1) * news
