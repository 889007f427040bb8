"""The arithmetic of a network's products. Parameters always stay in float32."""

import contextlib

import jax

from sweep_jax.settings import setting


def precision_setting() -> str:
    """The setting `precision`."""
    return setting(
        "float32",
        "The networks' arithmetic; parameters stay float32. float32 lets a device round the inputs of a product: to "
        "TF32 on a recent NVIDIA GPU, and to bfloat16 on a TPU. highest forbids that. On a CPU the two are equal.",
        choices=("float32", "highest", "bfloat16"),
        names_only=True,
    )


def products_in(precision: str) -> contextlib.AbstractContextManager[None]:
    """Trace a network and its gradient inside this."""
    return jax.default_matmul_precision("highest") if precision == "highest" else contextlib.nullcontext()
