import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from fl_jax.models.group_norm import MatmulGroupNorm
from fl_jax.models.lean_norm import LeanGroupNorm
from fl_jax.models.matmul_convolution import matmul_convolve

from fl_jax.classifier import Classifier
from fl_jax.models.cnn import CNN
from fl_jax.models.mlp import MLP
from fl_jax.models.resnet import ResNet18
from sweep_jax.kernels.grouped_convolution import convolve, grouped_convolve, kernel_gradient, kernel_gradient_by_group

GENERATOR = np.random.default_rng(0)


def normal(*shape):
    return GENERATOR.standard_normal(shape, np.float32)


def assert_close(ours, theirs, tolerance=2e-5):
    for first, second in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(first, second, atol=tolerance * float(abs(second).max()))


@pytest.mark.parametrize(
    ("module", "shape", "size"),
    [(CNN(10), (28, 28, 1), 21_840), (MLP(10), (28, 28, 1), 50_890), (ResNet18(10), (32, 32, 3), 11_173_962)],
)
def test_parameter_counts(module, shape, size):
    assert Classifier(module, shape, 10, "float32").size == size


def test_all_forms_of_resnet_have_the_same_parameters():
    shapes = [Classifier(ResNet18(3, 2, form), (8, 8, 1), 3, "float32").shapes for form in ("plain", "lean", "product")]
    assert shapes[0] == shapes[1] == shapes[2]


def for_runs_and_clients(function):
    """Two vmaps, as in the wide layout. The runs share their inputs."""
    return jax.jit(jax.vmap(jax.vmap(function), (0, None)))


@pytest.mark.parametrize("form", ["lean", "product"])
def test_each_cnn_equals_the_plain_one_to_second_order_with_tied_maxima(form):
    x = normal(3, 3, 26, 17, 2)
    x[:, :, :12] = 0.5  # a flat region, as in MNIST's margins
    models = [Classifier(CNN(4, each), x.shape[2:], 4, "float32") for each in (form, "plain")]
    thetas, direction = 0.1 * normal(2, 3, models[0].size), normal(models[0].size)

    def derivatives(model):
        def of_one(theta, x):
            gradient = jax.value_and_grad(lambda theta: jnp.cos(model.logits(model.unravel(theta), x)).sum())
            return jax.jvp(gradient, (theta,), (direction,))

        return jax.jit(of_one)(thetas[0, 0], x[0]), for_runs_and_clients(of_one)(thetas, x)

    assert_close(*map(derivatives, models))


@pytest.mark.parametrize(("size", "stride", "shape"), [(3, 1, (8, 11)), (3, 1, (4, 3)), (3, 2, (7, 8)), (1, 2, (7, 8))])
@pytest.mark.parametrize("fast", [matmul_convolve, grouped_convolve], ids=["product", "lean"])
def test_each_convolution_equals_xlas(fast, size, stride, shape):
    def derivatives(function, kernel, x):
        y, backward = jax.vjp(lambda x, kernel: function(x, kernel, stride, size // 2), x, kernel)
        return y, backward(jnp.sin(y / 8))

    x, kernel = normal(3, 2, *shape, 3), normal(2, 3, size, size, 3, 5)
    assert_close(*(for_runs_and_clients(functools.partial(derivatives, f))(kernel, x) for f in (fast, convolve)))


def test_an_accelerators_kernel_gradient_equals_the_one_that_a_cpu_takes():
    arguments = normal(2, 7, 8, 3 * 2), normal(3, 3, 2, 3 * 5), normal(2, 4, 4, 3 * 5), 2, 1
    assert_close(kernel_gradient(*arguments), kernel_gradient_by_group(*arguments))


@pytest.mark.parametrize("fast", [MatmulGroupNorm, LeanGroupNorm])
def test_each_group_norm_equals_flaxs(fast):
    def derivatives(norm, params, x):
        y, backward = jax.vjp(norm(2, epsilon=1e-5).apply, params, x)
        return y, backward(jnp.sin(y))

    params, x = {"params": {"scale": normal(2, 3, 6), "bias": normal(2, 3, 6)}}, 1 + 2 * normal(3, 3, 4, 5, 6)
    assert_close(*(for_runs_and_clients(functools.partial(derivatives, n))(params, x) for n in (fast, nn.GroupNorm)))


def test_bfloat16_computes_nearly_the_same_and_returns_float32():
    full, half = (Classifier(MLP(3), (5,), 3, precision) for precision in ("float32", "bfloat16"))
    params, x = full.unravel(0.3 * normal(full.size)), normal(4, 5)
    exact, rough = (jax.jit(model.logits)(params, x) for model in (full, half))
    assert rough.dtype == np.float32 and (rough != exact).any()
    assert_close(rough, exact, 0.03)
