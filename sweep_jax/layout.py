"""How a batch of independent work meets the device.

A CPU is fastest on one item at a time, which keeps its weights in cache and lets `cond` skip work. An accelerator needs
all items at once.
"""

from collections.abc import Callable

import jax

from sweep_jax.settings import RunSettings, setting
from sweep_jax.types import PyTree

FORMS = {
    "plain": "by XLA's own convolutions and layers",
    "lean": "moving few bytes",
    "product": "by the matrix products that suit a CPU",
}


class FormSettings(RunSettings):
    form: str


def form_setting(**others: str) -> str:
    """The setting `form`, for a config whose networks can be computed in the ways of `FORMS` and of `others`."""
    ways = ", ".join(f"{how} ({name})" for name, how in (FORMS | others).items())
    return setting(
        "auto",
        f"How the built-in networks are computed, which changes results by rounding only: {ways}. "
        "auto is lean in the wide layout, and product in the serial one.",
        choices=("auto", *FORMS, *others),
        added=True,
        names_only=True,
    )


def form_of(config: FormSettings) -> str:
    """The config's `form`, with auto resolved by its layout."""
    return config.form if config.form != "auto" else "lean" if is_wide(config) else "product"


def is_wide(config: RunSettings) -> bool:
    """Whether independent work runs under vmap, by the config's `layout` and the device."""
    return config.layout == "wide" or (config.layout == "auto" and jax.default_backend() != "cpu")


def map_over(config: RunSettings, function: Callable[[PyTree], PyTree], items: PyTree) -> PyTree:
    """Apply `function` to each slice of `items` along the leading axis, and stack the results."""
    if is_wide(config):
        return jax.vmap(function)(items)
    if len(jax.tree.leaves(items)[0]) == 1:
        # A loop of one turn would only add copies of its operands.
        return jax.tree.map(lambda leaf: leaf[None], function(jax.tree.map(lambda leaf: leaf[0], items)))
    return jax.lax.map(function, items)
