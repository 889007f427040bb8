import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from sweep_jax.curvature import eigh, lanczos, orthonormal, smoothness


def test_smoothness_matches_the_dense_hessian_of_a_network():
    generator = np.random.default_rng(0)
    x, label = generator.normal(size=(40, 6)), generator.integers(3, size=40)
    params = {"hidden": jnp.asarray(generator.normal(size=(6, 12))), "out": jnp.asarray(generator.normal(size=(12, 3)))}

    def loss(params):
        return -jax.nn.log_softmax(jnp.tanh(x @ params["hidden"]) @ params["out"])[np.arange(40), label].mean()

    point, unravel = ravel_pytree(params)
    dense = np.linalg.eigvalsh(jax.jit(jax.hessian(lambda flat: loss(unravel(flat))))(point))
    estimate = jax.jit(lambda: smoothness(loss, params, jax.random.key(0)))()
    assert estimate == pytest.approx(abs(dense).max(), rel=1e-4)


@pytest.mark.parametrize(
    ("eigenvalues", "expected"),
    [([1, 2, -7, 3], 7), ([5, 5, 5, 5], 5), ([0, 0, 0, 0], 0), ([3e-12, 0, 0, 1e-12], 3e-12)],
)
def test_smoothness_is_the_largest_absolute_eigenvalue_even_when_the_krylov_space_ends_early(eigenvalues, expected):
    estimate = smoothness(lambda x: jnp.array(eigenvalues) @ x**2 / 2, jnp.ones(4), jax.random.key(1))
    assert estimate == pytest.approx(expected, rel=1e-5, abs=0)


def test_a_full_run_finds_the_whole_spectrum_with_no_repeats():
    spectrum = np.geomspace(0.01, 100, 30, dtype=np.float32)
    np.testing.assert_allclose(lanczos(lambda v: spectrum * v, jnp.ones(30), 50), spectrum, rtol=5e-3)


@pytest.mark.parametrize(
    ("function", "axes"),
    [(eigh, 2), (orthonormal, 2), (lambda matrix: lanczos(matrix.dot, matrix[0], 3), 2), (jnp.linalg.eigh, 4)],
)
def test_lapack_gets_one_matrix_at_a_time_since_batches_can_hang_a_sweep(function, axes):
    traced = jax.jit(jax.vmap(jax.vmap(function))).trace(np.ones((5, 4, 3, 3), np.float32))
    shapes = re.findall(r"@lapack_.* : \(tensor<([\dx]+)x", traced.lower(lowering_platforms=("cpu",)).as_text())
    assert {len(shape.split("x")) for shape in shapes} == {axes}
