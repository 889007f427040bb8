"""Minibatches of a device's samples. Devices differ in size, and their sizes are traced, so nothing is sorted."""

import jax
import jax.numpy as jnp
import numpy as np

from fl_jax.phy import draws

_FEISTEL_ROUNDS = 6


def shuffled(position: jax.Array, size: jax.Array, key: jax.Array, stream: jax.Array) -> jax.Array:
    """Where a random permutation of 0..size-1 sends each position. Each (key, stream) is another permutation.

    A Feistel network permutes the smallest square that holds `size`, and is applied again to whatever lands outside.
    A random rotation then makes each position's image uniform.
    """
    words = draws.threefry(key, jnp.arange(_FEISTEL_ROUNDS + 1), stream)[0]
    size = size.astype(jnp.uint32)
    side = jnp.sqrt(size.astype(jnp.float32)).astype(jnp.uint32) + 1

    def permute(value: jax.Array) -> jax.Array:
        left, right = jax.lax.div(value, side), jax.lax.rem(value, side)
        for word in words[1:]:
            mixed = (right + word) * np.uint32(0x85EBCA6B)
            mixed = (mixed ^ (mixed >> 15)) * np.uint32(0xC2B2AE35)
            total = left + ((mixed >> 16) * side >> 16)
            left, right = right, jnp.where(total < side, total, total - side)
        return left * side + right

    image, _ = jax.lax.while_loop(
        lambda walk: walk[1] | (walk[0] >= size).any(),
        lambda walk: (jnp.where(walk[1] | (walk[0] >= size), permute(walk[0]), walk[0]), False),
        (position.astype(jnp.uint32), True),
    )
    return ((image + words[0] % size) % size).astype(jnp.int32)


def minibatch(
    size: jax.Array,
    batch_size: int,
    steps_in_pass: jax.Array,
    key: jax.Array,
    step: jax.Array,
    spreads_padding: bool = False,
) -> tuple[jax.Array, jax.Array]:
    """A step's samples among a device's `size`, (batch,), and their weights, which sum to 1 and are 0 for padding.

    The samples are shuffled anew every `steps_in_pass` steps: an epoch's steps, or 1 for independent batches.
    Padding repeats one sample, or with `spreads_padding` goes round them all, as statistics over the batch need.
    """
    position = step % steps_in_pass * batch_size + jnp.arange(batch_size)
    real = position < size
    return shuffled(
        jnp.where(real, position, position % size if spreads_padding else 0), size, key, 1 + step // steps_in_pass
    ), real / real.sum()
