import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fl_jax.classifier import Classifier
from fl_jax.models.cnn import CNN
from fl_jax.models.mlp import MLP
from fl_jax.models.resnet import ResNet18

pytestmark = pytest.mark.usefixtures("quick_compiles")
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


def for_runs_and_clients(function):
    """Two vmaps, as in the wide layout. The runs share their inputs."""
    return jax.jit(jax.vmap(jax.vmap(function), (0, None)))


@pytest.mark.parametrize("form", ["lean", "product"])
def test_each_cnn_equals_the_plain_one_to_second_order_with_tied_maxima(form):
    x = normal(3, 3, 26, 17, 2)
    x[:, :, :12] = 0.5  # a flat region, as in MNIST's margins
    models = [Classifier(CNN(4), x.shape[2:], 4, "float32", each) for each in (form, "plain")]
    thetas, direction = 0.1 * normal(2, 3, models[0].size), normal(models[0].size)

    def derivatives(model):
        def of_one(theta, x):
            gradient = jax.value_and_grad(lambda theta: jnp.cos(model.logits(model.unravel(theta), x)).sum())
            return jax.jvp(gradient, (theta,), (direction,))

        return jax.jit(of_one)(thetas[0, 0], x[0]), for_runs_and_clients(of_one)(thetas, x)

    assert_close(*map(derivatives, models))


def test_resnet_is_the_same_in_every_form():
    x, theta = normal(8, 8, 8, 3), 0.2 * normal(Classifier(ResNet18(3, 4), (8, 8, 3), 3, "float32").size)

    def derivatives(form):
        model = Classifier(ResNet18(3, 4), (8, 8, 3), 3, "float32", form)
        return jax.jit(jax.value_and_grad(lambda theta: jnp.cos(model.logits(model.unravel(theta), x)).sum()))(theta)

    assert_close([derivatives("product"), derivatives("lean")], [derivatives("plain")] * 2, 1e-3)


def test_bfloat16_computes_nearly_the_same_and_returns_float32():
    full, half = (Classifier(MLP(3), (5,), 3, precision) for precision in ("float32", "bfloat16"))
    params, x = full.unravel(0.3 * normal(full.size)), normal(4, 5)
    exact, rough = (jax.jit(model.logits)(params, x) for model in (full, half))
    assert rough.dtype == np.float32 and (rough != exact).any()
    assert_close(rough, exact, 0.03)
