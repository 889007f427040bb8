"""FedProx: a pull back to the round's starting point, which limits how far devices with unlike data drift apart."""

from typing import Any

import jax


def add_proximal(gradient: Any, params: Any, start: Any, weight: Any) -> Any:
    """Add the gradient of mu / 2 ||params - start||^2. The anchor is the device's own noisy, filled start."""
    if weight is None:
        return gradient
    return jax.tree.map(lambda slope, now, anchor: slope + weight * (now - anchor), gradient, params, start)
