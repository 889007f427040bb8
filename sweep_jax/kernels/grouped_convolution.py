"""XLA's convolution, with a gradient that is taken after the batching, for an accelerator.

JAX batches the gradient of one client's convolution into forward convolutions of transposed and padded copies. The
gradient of the grouped convolution itself is two library calls on the arrays as they lie.
"""

import functools

import jax

from sweep_jax.kernels.channels import channelwise


def convolve(x: jax.Array, kernel: jax.Array, stride: int = 1, padding: int = 0) -> jax.Array:
    """The plain form: x (batch, *space, C) and a kernel (*window, C / groups, F) give (batch, *space, F)."""
    space = "HW"[: x.ndim - 2]
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        [stride] * len(space),
        [(padding, padding)] * len(space),
        dimension_numbers=(f"N{space}C", f"{space}IO", f"N{space}C"),
        feature_group_count=x.shape[-1] // kernel.shape[-2],
    )


def _forward(x: jax.Array, kernel: jax.Array, stride: int, padding: int) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    return channelwise(lambda x, kernel: convolve(x, kernel, stride, padding))(x, kernel), (x, kernel)


def kernel_gradient(x: jax.Array, kernel: jax.Array, slope: jax.Array, stride: int, padding: int) -> jax.Array:
    """Of all groups at once."""
    return jax.vjp(lambda kernel: convolve(x, kernel, stride, padding), kernel)[1](slope)[0]


def kernel_gradient_by_group(x: jax.Array, kernel: jax.Array, slope: jax.Array, stride: int, padding: int) -> jax.Array:
    """The same for a CPU, where XLA would multiply every group by every other."""
    groups = x.shape[-1] // kernel.shape[-2]
    apart = [array.reshape(*array.shape[:-1], groups, -1) for array in (x, kernel, slope)]
    of_one = functools.partial(kernel_gradient, stride=stride, padding=padding)
    return jax.vmap(of_one, -2, -2)(*apart).reshape(kernel.shape)


def _backward(stride: int, padding: int, saved: tuple[jax.Array, ...], slope: jax.Array) -> tuple[jax.Array, ...]:
    def gradients(x: jax.Array, kernel: jax.Array, slope: jax.Array) -> tuple[jax.Array, jax.Array]:
        by_kernel = jax.lax.platform_dependent(
            cpu=lambda: kernel_gradient_by_group(x, kernel, slope, stride, padding),
            default=lambda: kernel_gradient(x, kernel, slope, stride, padding),
        )
        return jax.vjp(lambda x: convolve(x, kernel, stride, padding), x)[1](slope)[0], by_kernel

    return channelwise(gradients)(*saved, slope)


grouped_convolve = jax.custom_vjp(convolve, nondiff_argnums=(2, 3))
grouped_convolve.defvjp(_forward, _backward)
