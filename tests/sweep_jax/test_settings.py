import jax
import numpy as np
import pytest

from sweep_jax import InputError, grid
from sweep_jax.commands.flags import axes_as_flags, parse_axis
from sweep_jax.settings import effective, settings_of
from tests.sweep_jax.toy import ToyConfig

SETTINGS = settings_of(ToyConfig)


def test_grid_is_the_product_with_repeats_dropped():
    configs = grid(ToyConfig(), learning_rate=[1, 1.0, np.float32(0.1), 0.1], seed=range(2), method="HALVED")
    assert [(c.learning_rate, c.seed, c.method) for c in configs] == [
        (1.0, 0, "halved"),
        (1.0, 1, "halved"),
        (0.1, 0, "halved"),
        (0.1, 1, "halved"),
    ]


def test_numbers_are_leaves_and_shapes_are_structure():
    structure = jax.tree.structure
    assert structure(ToyConfig(seed=1, learning_rate=0.5)) == structure(ToyConfig())
    assert structure(ToyConfig(width=4)) != structure(ToyConfig())


def test_an_ignored_setting_returns_to_its_default():
    assert effective(ToyConfig(noisy=False, noise=5.0)) == ToyConfig(noisy=False)
    assert effective(ToyConfig(noise=5.0)).noise == 5.0


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"learning_rate": 0}, "--learning_rate=0: must be above 0"),
        ({"learning_rate": float("nan")}, "--learning_rate=nan: must be a finite"),
        ({"learning_rate": 1e300}, "must be a finite"),
        ({"rounds": 2.5}, "--rounds=2.5: must be a whole number"),
        ({"seed": 2**31}, "--seed=2147483648"),
        ({"method": "plan"}, "did you mean plain"),
        ({"noisy": "maybe"}, "--noisy=maybe: must be true or false"),
        ({"learning_rat": 1}, "did you mean learning_rate"),
        ({"seed": []}, "--seed has no values"),
        ({"seed": range(10**12)}, "--seed has more than 100,000 values"),
        ({"seed": range(1000), "rounds": range(1, 1001)}, "1,000 of --seed x 1,000 of --rounds"),
    ],
)
def test_a_bad_axis_is_refused_by_name(axes, message):
    with pytest.raises(InputError, match=message):
        grid(ToyConfig(), **axes)


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        ("seed", "0..3", [0, 1, 2, 3]),
        ("seed", " 7, 1..2 ,", [7, 1, 2]),
        ("noise", "-1..1,2.5e-1", [-1, 0, 1, 0.25]),
        ("noisy", "TRUE,no", [True, False]),
        ("limit", "None,3", [None, 3]),
        ("offsets", "0.5:1,2..4", [(0.5, 1), (2, 3, 4)]),
        ("offsets", "", [()]),
    ],
)
def test_flag_text_is_read_and_written_back(name, text, values):
    assert parse_axis(SETTINGS[name], text) == values
    (flag,) = axes_as_flags({name: values})
    assert parse_axis(SETTINGS[name], flag.removeprefix(f"--{name}=")) == values


@pytest.mark.parametrize("text", ["3..1", "0..999999999999", "0.1..0.5", "one", ""])
def test_bad_flag_text_is_refused_by_name(text):
    with pytest.raises(InputError, match="--seed="):
        parse_axis(SETTINGS["seed"], text)


def test_a_path_with_a_comma_is_one_value(tmp_path):
    (path := tmp_path / "a,b.npz").touch()
    assert parse_axis(SETTINGS["label"], str(path)) == [str(path)]
