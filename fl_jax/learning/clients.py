"""A client's rule: from where a device starts to where its local work ends."""

from collections.abc import Callable

import jax

from fl_jax.learning.fedprox import fedprox
from fl_jax.learning.scaffold import Scaffold
from fl_jax.local import LocalWork, Trained
from sweep_jax.parts.slots import Slot


def sgd(start: jax.Array, local: LocalWork) -> Trained:
    """Eq 2, from `start` (d,)."""
    return local.sgd(start)


CLIENTS: Slot[Callable[..., object]] = Slot(
    "client",
    "(start (d,), local) -> the last local model (d,), or what local.sgd or local.run gave",
    {"sgd": sgd, "fedprox": fedprox, "scaffold": Scaffold()},
)
