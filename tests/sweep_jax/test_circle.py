import jax
import numpy as np

from sweep_jax.kernels.circle import on_circle


def test_the_series_equals_numpys_cosine_and_sine():
    turns = np.linspace(-0.5, 0.5, 100_001, dtype=np.float32)
    angle = 2 * np.pi * turns.astype(float)
    np.testing.assert_allclose(jax.jit(on_circle)(turns), [np.cos(angle), np.sin(angle)], atol=1e-6, rtol=0)
