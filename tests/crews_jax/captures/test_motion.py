"""The motion recipe, against the response of its Gaussians in closed form."""

import numpy as np
import pytest

from crews_jax.captures.motion import SHAPE, motion
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.recipes import completed
from crews_jax.captures.streams import Stream

RECIPE, TIME = Recipe(recipe="motion", split_seconds=4.0, **SHAPE), np.arange(4001) / 1000
RANDOM = np.random.default_rng(0)


def view(change, room=1.0):
    return motion(Stream(room * np.exp(change[..., None] * np.ones((1, 40, 2))), TIME, "", ()), RECIPE).x


@pytest.mark.parametrize("hz", [1, 3, 8])
def test_a_tone_fills_its_paces(hz):
    x, turn = view(0.1 * np.sin(2 * np.pi * hz * TIME)[:, None]), 2 * np.pi * hz / 64
    passed = np.exp(-0.5 * (turn * np.array([0, 1, 2, 4, 8, 16])) ** 2)
    expected = 0.1 / 1.05 * np.sinc(hz / 64) * -np.diff(passed, append=0) / 2**0.5
    np.testing.assert_allclose(np.exp(2 * x[16:48, :6]).mean(axis=0) ** 0.5, expected, rtol=0.03, atol=1.1e-3)
    np.testing.assert_allclose(x[:, 6:12], 0, atol=1e-6)


def test_noise_is_not_shared_by_neighbours_and_the_room_is_gone():
    noise = RANDOM.normal(0, 0.3, (len(TIME), 40))
    assert view(noise)[:, 6].mean() == pytest.approx(np.log(1 / (4 * np.pi**0.5)) / 2, abs=0.1)
    swing = 0.1 * np.sin(9 * TIME)[:, None]
    np.testing.assert_allclose(view(swing, 50 * RANDOM.uniform(0.5, 1.5, (40, 2))), view(swing), atol=0.02)


@pytest.mark.parametrize(
    ("given", "suit_doppler", "name"),
    [((), [True, True, False], "ratio"), ((), [False] * 3, "motion"), (["max_doppler_hz"], [False], "ratio")],
)
def test_the_default_suits_the_captures_and_the_flags(given, suit_doppler, name):
    assert completed(Recipe(), given, lambda: suit_doppler).recipe == name
