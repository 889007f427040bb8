"""`faster` against the program as it was written: in values, gradients, forward mode and second derivatives."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from benchmarks import plain_models
from sweep_jax import InputError, faster, jit_networks
from sweep_jax.kernels.grouped_convolution import convolve, kernel_gradient, kernel_gradient_by_group
from sweep_jax.kernels.windows import Window

pytestmark = pytest.mark.usefixtures("quick_compiles")
each_form = pytest.mark.parametrize("form", ["product", "lean"])


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def random_like(tree):
    leaves, structure = jax.tree.flatten(tree)
    scales = [np.prod(leaf.shape[:-1]) ** -0.5 for leaf in leaves]
    return structure.unflatten([scales[n] * normal(*leaf.shape, seed=n + 1) for n, leaf in enumerate(leaves)])


def assert_close(ours, theirs, tolerance=1e-9):
    """Each array is judged by the largest of its kind, as the gradient of a bias before a norm is all rounding."""
    for first, second in zip(ours, theirs, strict=True):
        scale = max(float(abs(leaf).max()) for leaf in jax.tree.leaves(second))
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 0, tolerance * scale), first, second)  # noqa: B023


def first_order(function):
    def derivatives(*arguments):
        y, pull_back = jax.vjp(function, *arguments)
        return y, pull_back(jnp.sin(y + jnp.arange(y.size).reshape(y.shape) % 7).astype(y.dtype))

    return derivatives


def second_order(function):
    """Forward over reverse, and reverse over reverse."""

    def derivatives(*arguments):
        direction = random_like(arguments)

        def along(*arguments):
            return sum(jax.tree.leaves(jax.tree.map(jnp.vdot, first_order(function)(*arguments)[1], direction)))

        return *jax.jvp(first_order(function), arguments, direction)[1], jax.grad(along, (0, 1))(*arguments)

    return derivatives


def for_runs_and_clients(function):
    """Two vmaps, as in the wide layout. The runs share their inputs."""

    def stacked(params, x):
        params = jax.tree.map(lambda leaf: jnp.multiply.outer(jnp.array([[1, 0.5, -1], [2, -0.3, 1]]), leaf), params)
        return jax.vmap(jax.vmap(function), (0, None))(params, jnp.stack([x, -x, x[::-1]]))

    return stacked


def assert_same(function, form, params, x, derivatives=first_order, wide=None):
    """In float64, where a wrong entry cannot hide in rounding."""
    batched = for_runs_and_clients if (form == "lean" if wide is None else wide) else lambda f: f
    with jax.enable_x64():
        assert_close(*(jax.jit(batched(derivatives(f)))(params, x) for f in (faster(function, form), function)))


def assert_module_same(module, form, x, *more, **options):
    assert_same(module.apply, form, random_like(jax.eval_shape(module.init, jax.random.key(0), x)), x, *more, **options)


def operations(function, *arguments):
    """The program that XLA gets for the function and its gradient."""
    return jax.jit(first_order(function)).lower(*jax.tree.map(np.float32, arguments)).as_text()


@st.composite
def convolutions(draw, rank, channels):
    def sizes(*choices):
        return tuple(draw(st.sampled_from(choices)) for _ in range(rank))

    groups = draw(st.sampled_from([count for count in (1, 1, 2, channels) if channels % count == 0]))
    features, size = groups * draw(st.sampled_from([1, 3, 4] if groups > 1 else [2, 6, 24])), sizes(3, 5, 1, 2, 4)
    explicit = tuple(zip(sizes(0, 1, 3, -1), sizes(0, 1, 2), strict=True))
    padding = draw(st.sampled_from(["SAME", "VALID", "CIRCULAR", explicit]))
    options = {"use_bias": draw(st.booleans()), "feature_group_count": groups}
    if draw(st.booleans()):
        options |= {"strides": sizes(1, 2, 3), "kernel_dilation": sizes(1, 1, 2)}
        options |= {"input_dilation": sizes(1, 2)} if padding is explicit else {}
    return nn.Conv(features, size, padding=padding, **options)


@st.composite
def pools(draw, rank):
    size = tuple(draw(st.sampled_from([2, 3, 1])) for _ in range(rank))
    strides = draw(st.sampled_from([size, (1,) * rank, (2,) * rank]))
    pool, padding = draw(st.sampled_from([nn.max_pool, nn.avg_pool])), draw(st.sampled_from(["VALID", "SAME"]))
    return lambda x: pool(x, size, strides, padding)


def norms(channels):
    groups = st.sampled_from([count for count in (2, 1, channels) if channels % count == 0])
    others = [nn.LayerNorm(), nn.RMSNorm(), nn.InstanceNorm(), nn.GroupNorm(1, use_fast_variance=False)]
    return groups.map(nn.GroupNorm) | st.sampled_from(others)


@st.composite
def networks(draw):
    """Two blocks of a convolution and, in any order, some of a pool, a norm and an activation. And their input."""
    rank, channels = draw(st.sampled_from([2, 1])), draw(st.sampled_from([1, 4, 24]))
    space = [draw(st.integers(18, 23)) * (3 - rank) ** 3 for _ in range(rank)]
    x = normal(draw(st.sampled_from([3, 1, 4])), *space, channels)
    x[:, : space[0] // 2] = 0.5  # a flat region, as in MNIST's margins, where a pool's candidates are tied
    layers, shape = [], x.shape
    for _ in range(2):
        block = [layer := draw(convolutions(rank, shape[-1]))]
        extras = [pools(rank), norms(layer.features), st.sampled_from([nn.relu, nn.gelu, nn.leaky_relu])]
        block += [draw(each) for each in draw(st.permutations(extras))[: draw(st.sampled_from([3, 2, 1]))]]
        after = jax.eval_shape(nn.Sequential(block).init_with_output, jax.random.key(0), np.zeros(shape, "f4"))[0].shape
        layers, shape = [*layers, *block], after
        if min(shape[1:-1]) < 14:
            break
    return nn.Sequential([*layers, lambda x: x.reshape(len(x), -1), nn.Dense(3)]), x


@each_form
@seed(0)
@settings(max_examples=12, deadline=None, database=None, phases=["generate"])
@given(networks())
def test_random_layers_give_the_same_values_and_gradients(form, network):
    module, x = network
    assert_module_same(module, form, x + 1e-3 * normal(*x.shape) * (x != 0.5))


@each_form
@pytest.mark.parametrize("name", ["Small", "Padded", "Encoder"])
def test_ordinary_networks_are_the_same_to_second_order(name, form):
    x = normal(2, *((16, 21) if name == "Encoder" else (20, 17, 1)))
    assert_module_same(getattr(plain_models, name)(), form, x, second_order, wide=name == "Small" and form == "lean")


@pytest.mark.parametrize(
    ("size", "stride", "space", "channels"),
    [(3, 1, (9, 6), 160), (3, 1, (4, 3), 160), (3, 2, (7, 8), 160), (1, 2, (7, 8), 160), (4, 1, (7, 9), 24)],
)
def test_layers_with_many_channels_lose_few_digits_in_float32(size, stride, space, channels):
    module, x = nn.Conv(channels, (size, size), stride), normal(2, *space, channels).astype("f4")
    params = jax.tree.map(np.float32, random_like(jax.eval_shape(module.init, jax.random.key(0), x)))
    assert_close(*(jax.jit(first_order(f))(params, x) for f in (faster(module.apply, "product"), module.apply)), 3e-5)


def layer(kernel, x):
    """In PyTorch's order of axes, by `lax` alone."""
    y = jax.lax.conv(x, kernel, (1, 1), "SAME")
    return jnp.tanh(jax.lax.reduce_window(y, -np.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 1, 1), "SAME"))


NESTED = {
    "alone": layer,
    "jit": jax.jit(layer),
    "checkpoint": jax.checkpoint(layer),
    "scan": lambda kernel, x: jax.lax.scan(lambda x, gain: (layer(gain * kernel, x), x), x, jnp.arange(1.0, 3))[1],
    "cond": lambda kernel, x: jax.lax.cond(x.sum() > 0, layer, lambda kernel, x: layer(-kernel, x), kernel, x),
    "vmap": lambda kernel, x: jax.vmap(layer, (0, None))(jnp.stack([kernel, -kernel]), x),
}


@each_form
@pytest.mark.parametrize("name", NESTED)
def test_nested_programs_are_rewritten(name, form):
    kernel, x = normal(3, 3, 3, 2), normal(2, 3, 6, 5)
    assert_same(NESTED[name], form, kernel, x)
    assert "stablehlo.convolution" in operations(NESTED[name], kernel, x)
    assert "stablehlo.convolution" not in operations(faster(NESTED[name], "product"), kernel, x)


def test_a_while_loop_is_rewritten():
    def repeated(kernel, x):
        return jax.lax.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, layer(kernel, c[1])), (0, x))[1]

    arguments = normal(3, 3, 3, 2).astype("f4"), normal(2, 3, 6, 5).astype("f4")
    fast = jax.jit(faster(repeated, "product"))
    np.testing.assert_allclose(fast(*arguments), repeated(*arguments), atol=1e-5)
    assert "stablehlo.convolution" not in fast.lower(*arguments).as_text()


@each_form
def test_nnx_with_batch_statistics(form):
    rngs = nnx.Rngs(0)
    graph, state = nnx.split(nnx.Sequential(nnx.Conv(2, 8, (3, 3), rngs=rngs), nnx.BatchNorm(8, rngs=rngs), nnx.relu))

    def apply(state, x):
        y = (model := nnx.merge(graph, state, copy=True))(x)
        return jnp.concatenate([y.ravel(), *jax.tree.leaves(nnx.state(model, nnx.BatchStat))])

    assert_same(apply, form, random_like(state), normal(4, 9, 9, 2))


@each_form
def test_a_derivative_of_the_users_own_is_kept_even_under_the_name_relu(form):
    @jax.custom_jvp
    def relu(x):
        return jnp.maximum(x, 0)

    relu.defjvps(lambda tangent, y, x: tangent)  # straight through
    reversal = jax.custom_vjp(lambda x: x)
    reversal.defvjp(lambda x: (x, None), lambda _, slope: (-slope,))
    module = nn.Sequential([nn.Conv(8, (3, 3)), relu, lambda x: nn.max_pool(x, (2, 2), (2, 2)), reversal])
    assert_module_same(module, form, normal(4, 10, 10, 1))


@each_form
def test_what_a_pattern_takes_in_is_still_there_for_another_reader(form):
    class Tapped(nn.Module):
        @nn.compact
        def __call__(self, x):
            active = nn.relu(y := nn.Conv(8, (3, 3))(x))
            parts = y, active, nn.max_pool(active, (2, 2), (2, 2)), nn.GroupNorm(2)(y), y.mean((1, 2)), y.sum(-1)
            return jnp.concatenate([part.ravel() for part in parts])

    assert_module_same(Tapped(), form, normal(4, 10, 10, 1))


@each_form
def test_what_is_unknown_is_left_as_it_is(form):
    def function(key, tokens, x, *, gain):
        spectrum = jnp.convolve(jnp.fft.fft(x), jnp.array([1j, 2]))
        return {"a": gain * jax.random.normal(key, (3,)), "b": (jnp.convolve(tokens, tokens), spectrum, None, 2)}

    arguments = jax.random.key(1), np.arange(4), np.arange(6, dtype="f4")
    ours, theirs = faster(function, form)(*arguments, gain=2.0), function(*arguments, gain=2.0)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-6), ours, theirs)


def test_the_result_does_not_depend_on_the_compilers_options():
    module, x = plain_models.Small(), normal(4, 16, 16, 1)
    params = random_like(jax.eval_shape(module.init, jax.random.key(0), x))
    derivatives = first_order(faster(module.apply, "product"))
    as_jax_does = jax.jit(derivatives, compiler_options={"xla_cpu_use_fusion_emitters": True})
    assert_close(jit_networks(derivatives)(params, x), as_jax_does(params, x), 1e-4)


def test_a_layer_whose_patches_would_pass_a_gibibyte_is_left_to_xla():
    def products(length):
        convolve = faster(lambda x, kernel: jax.lax.conv(x, kernel, (1,), "SAME"), "product")
        shapes = [jax.ShapeDtypeStruct(shape, "f4") for shape in ((64, 64, length), (2, 64, 128))]
        return "conv_general_dilated" not in str(jax.make_jaxpr(convolve)(*shapes))

    assert products(512) and not products(513)


def test_bfloat16_stays_bfloat16():
    module, x = plain_models.Small(), normal(4, 16, 16, 1)
    params = random_like(jax.eval_shape(module.init, jax.random.key(0), x))
    params, x = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.bfloat16), (params, x))
    plain = jax.jit(module.apply)(params, x)
    for form in ("product", "lean"):
        y, slopes = jax.jit(first_order(faster(module.apply, form)))(params, x)
        assert {leaf.dtype.name for leaf in jax.tree.leaves((y, slopes))} == {"bfloat16"}
        assert_close([np.float32(y)], [np.float32(plain)], 0.03)


def test_an_accelerators_kernel_gradient_equals_the_one_that_a_cpu_takes():
    def plain(x, kernel):
        return convolve(x, kernel, Window((3, 3), (2, 2), ((1, 1), (1, 1)), (1, 1), (1, 1)))

    arrays = [normal(*shape).astype("f4") for shape in ((2, 7, 8, 3 * 2), (3, 3, 2, 3 * 5), (2, 4, 4, 3 * 5))]
    assert_close([kernel_gradient(plain, *arrays)], [kernel_gradient_by_group(plain, *arrays)], 1e-5)


def test_an_unknown_form_is_refused():
    with pytest.raises(InputError, match="plain, lean, product"):
        faster(abs, "fused")
