"""How a learning rate changes over the rounds."""

from collections.abc import Callable

import jax.numpy as jnp

from sweep_jax.parts.slots import Slot
from sweep_jax.types import Scalar

SCHEDULES: Slot[Callable[..., Scalar]] = Slot(
    "schedule",
    "(the share of the rounds that is done) -> a factor on the learning rate",
    {"cosine": lambda done: (1 + jnp.cos(jnp.pi * done)) / 2, "constant": lambda done: 1.0},
)
