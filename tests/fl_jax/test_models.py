import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fl_jax.classifier import Classifier
from fl_jax.models.cnn import CNN
from fl_jax.models.group_norm import MatmulGroupNorm
from fl_jax.models.layers import convolve
from fl_jax.models.matmul_convolution import matmul_convolve
from fl_jax.models.mlp import MLP
from fl_jax.models.resnet import ResNet18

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


def test_both_forms_of_resnet_have_the_same_parameters():
    serial, wide = (Classifier(ResNet18(3, 2, wide), (8, 8, 1), 3, "float32").shapes for wide in (False, True))
    assert serial == wide


def test_the_cpu_cnn_equals_xlas_convolution_to_second_order_with_tied_maxima():
    x = normal(3, 26, 17, 2)
    x[:, :12] = 0.5  # a flat region, as in MNIST's margins
    models = [Classifier(CNN(4, wide), x.shape[1:], 4, "float32") for wide in (False, True)]
    theta, direction = 0.1 * normal(models[0].size), normal(models[0].size)

    def derivatives(model):
        gradient = jax.value_and_grad(lambda theta: jnp.sin(model.logits(model.unravel(theta), x)).sum())
        return jax.jit(lambda theta: jax.jvp(gradient, (theta,), (direction,)))(theta)

    assert_close(*map(derivatives, models))


@pytest.mark.parametrize(("size", "stride", "shape"), [(3, 1, (8, 11)), (3, 1, (4, 3)), (3, 2, (7, 8)), (1, 2, (7, 8))])
def test_matmul_convolutions_equal_xlas(size, stride, shape):
    def derivatives(function, x, kernel):
        y, backward = jax.vjp(lambda x, kernel: function(x, kernel, stride, size // 2), x, kernel)
        return y, backward(jnp.sin(y / 8))

    x, kernel = normal(2, *shape, 3), normal(size, size, 3, 5)
    assert_close(*(jax.jit(functools.partial(derivatives, f))(x, kernel) for f in (matmul_convolve, convolve)))


def test_matmul_group_norm_equals_flaxs():
    def derivatives(norm, params, x):
        y, backward = jax.vjp(norm(2, epsilon=1e-5).apply, params, x)
        return y, backward(jnp.sin(y))

    params, x = {"params": {"scale": normal(6), "bias": normal(6)}}, 1 + 2 * normal(3, 4, 5, 6)
    assert_close(*(jax.jit(functools.partial(derivatives, n))(params, x) for n in (MatmulGroupNorm, nn.GroupNorm)))


def test_bfloat16_computes_nearly_the_same_and_returns_float32():
    full, half = (Classifier(MLP(3), (5,), 3, precision) for precision in ("float32", "bfloat16"))
    params, x = full.unravel(0.3 * normal(full.size)), normal(4, 5)
    exact, rough = (jax.jit(model.logits)(params, x) for model in (full, half))
    assert rough.dtype == np.float32 and (rough != exact).any()
    assert_close(rough, exact, 0.03)
