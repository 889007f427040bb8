import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from fl_jax.learning.batches import minibatch
from fl_jax.phy import draws

KEY = jax.random.key(5)


def test_threefry_is_jaxs_own():
    first, second = draws.threefry(KEY, np.arange(100), 0)
    np.testing.assert_array_equal(first ^ second, jax.random.bits(KEY, (100,)))


def test_complex_normals_are_box_muller_pairs_of_the_right_law():
    index = np.arange(100_000)
    drawn = np.asarray(jax.jit(draws.complex_normal)(KEY, index, 3))
    size, angle = (((np.asarray(word) >> 9) + 0.5) / 2**23 for word in draws.threefry(KEY, index, 3))
    np.testing.assert_allclose(drawn, np.sqrt(-np.log(size)) * np.exp(2j * np.pi * (angle - 0.5)), atol=1e-5)
    assert stats.kstest(np.concatenate([drawn.real, drawn.imag]) * 2**0.5, "norm").pvalue > 0.01


@pytest.mark.parametrize("antennas", [1, 5, 20])
def test_channel_gains_are_gamma(antennas):
    gains = jax.jit(draws.channel_gain, static_argnums=2)(KEY, np.arange(20_000), antennas)
    assert stats.kstest(gains, stats.gamma(antennas).cdf).pvalue > 0.01


@jax.jit
def batches(size, steps_in_pass):
    return jax.vmap(lambda step: minibatch(size, 4, steps_in_pass, KEY, step))(jnp.arange(6000))


@pytest.mark.parametrize("size", [1, 3, 4, 9, 10, 1201])
def test_an_epoch_visits_every_sample_once_and_padding_has_no_weight(size):
    steps = -(-size // 4)
    index, weight = (np.asarray(each)[: 2 * steps].reshape(2, -1) for each in batches(size, steps))
    for epoch in range(2):
        assert sorted(index[epoch][weight[epoch] > 0]) == list(range(size))
    np.testing.assert_allclose(weight.reshape(-1, 4).sum(1), 1, rtol=1e-6)
    assert size < 9 or (index[0] != index[1]).any()


@pytest.mark.parametrize("size", [7, 30, 1200])
def test_independent_batches_have_the_moments_of_sampling_without_replacement(size):
    index = np.asarray(batches(size, 1)[0])
    assert (np.diff(np.sort(index), axis=1) > 0).all()
    assert stats.chisquare(np.bincount(index[:, 0], minlength=size)).pvalue > 0.001
    expected = np.arange(size).var() / 4 * (size - 4) / (size - 1)
    assert index.mean(1).var() == pytest.approx(expected, rel=0.07)
