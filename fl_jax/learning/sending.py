"""What the server broadcasts, and how a device reads the global model from it."""

from collections.abc import Callable
from typing import NamedTuple

import jax

from fl_jax.broadcast import Message, Reception
from fl_jax.learning import difference


class Sender(NamedTuple):
    message: Callable[..., Message]  # (config, theta(t), theta(t-1), t)
    read: Callable[..., tuple[Reception, jax.Array]]  # (config, heard, the device's copy, t) -> (heard, new copy)
    keeps_copy: bool


SENDERS = {
    "model": Sender(
        lambda config, theta, previous, t: Message(theta, t), lambda config, heard, copy, t: (heard, copy), False
    ),
    "difference": Sender(difference.message, difference.read, True),
}
