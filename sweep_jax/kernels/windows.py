"""The geometry that convolutions and pools share: which inputs each output reads."""

import math
from typing import NamedTuple

import numpy as np

from sweep_jax.kernels.rows import ABSENT

Sizes = tuple[int, ...]


class Window(NamedTuple):
    """Each field has an entry for each axis of space."""

    size: Sizes
    stride: Sizes
    padding: tuple[tuple[int, int], ...]
    dilation: Sizes
    input_dilation: Sizes  # above 1 in a transposed convolution

    def along(self, axes: Sizes) -> "Window":
        return Window(*(tuple(field[axis] for axis in axes) for field in self))  # type: ignore[arg-type]

    @property
    def is_dense(self) -> bool:
        return {*self.dilation, *self.input_dilation} == {1}

    @property
    def tiles(self) -> bool:
        """Whether the windows lie side by side, from the first input on."""
        return self.is_dense and self.size == self.stride and not np.any(self.padding)

    def outputs(self, inputs: Sizes) -> Sizes:
        return tuple(
            ((count - 1) * spacing + sum(padding) - (size - 1) * dilation) // stride + 1
            for count, (size, stride, padding, dilation, spacing) in zip(inputs, zip(*self, strict=True), strict=True)
        )

    def table(self, inputs: Sizes, outputs: Sizes | None = None) -> np.ndarray:
        """(taps, outputs), both flattened: the flat position that each tap reads, or `ABSENT` for padding."""
        outputs, rank = outputs or self.outputs(inputs), len(inputs)
        indices = np.indices((*self.size, *outputs), sparse=True)
        flat, inside = np.zeros((), int), np.ones((), bool)
        for axis, (_, stride, (before, _), dilation, spacing) in enumerate(zip(*self, strict=True)):
            position, gap = np.divmod(indices[rank + axis] * stride + indices[axis] * dilation - before, spacing)
            flat, inside = flat * inputs[axis] + position, inside & (gap == 0) & (position >= 0)
            inside = inside & (position < inputs[axis])
        return np.where(inside, flat, ABSENT).reshape(math.prod(self.size), -1)

    def in_blocks(self, block: Sizes) -> "Window":
        """The window that a whole block of neighbouring outputs reads, for a dense window."""
        size = tuple(taps + (count - 1) * step for taps, count, step in zip(self.size, block, self.stride, strict=True))
        return self._replace(size=size, stride=tuple(map(math.prod, zip(block, self.stride, strict=True))))
