"""What the server broadcasts, and how a device reads the global model from it."""

import dataclasses
from collections.abc import Callable

import jax

from fl_jax.broadcast import Message, Reception
from fl_jax.learning import difference
from sweep_jax.parts.slots import Slot


@dataclasses.dataclass(frozen=True)
class Sender:
    message: Callable[..., Message]  # (theta(t), theta(t-1), t)
    read: Callable[..., tuple[Reception, jax.Array]]  # (heard, the device's copy, t) -> (heard, new copy)
    keeps_copy: bool = True


SENDERS: Slot[Sender] = Slot(
    "send",
    "an object with message(theta, previous, t) -> Message, and read(heard, copy, t) -> (heard, copy)",
    {
        "model": Sender(lambda theta, previous, t: Message(theta, t), lambda heard, copy, t: (heard, copy), False),
        "difference": Sender(difference.message, difference.read),
    },
    needs=("message", "read"),
)


def keeps_copy(config: object) -> bool:
    """Whether each device keeps a vector for `read`, which starts as theta(0)."""
    return getattr(SENDERS.of(config), "keeps_copy", True)
