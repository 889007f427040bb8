"""What is held out, how receivers are scaled and what is scored, when no flag is given."""

import jax
import numpy as np
import pytest

from crews_jax import CREWS, CrewsConfig, TrainedRun, make_views
from crews_jax.commands.sweep import every_fold
from crews_jax.training import model
from sweep_jax import InputError, grid, sweep
from sweep_jax.engine.plan import plan_runs
from tests.crews_jax import tiny

ROW = np.arange(240)
LABEL, USER, RECORDING, ROOM = ROW % 3, ROW // 24, ROW // 12 * 3 + ROW % 3, ROW // 6 % 2


@pytest.fixture
def load(tmp_path):
    """The rows of the file in training, validation and test, and its data."""

    def load(arrays, **settings):
        x = np.random.default_rng(0).normal(size=(240, 2, 3, 2))
        x[:, 0, 0, 0] = ROW
        np.savez(tmp_path / "lab.npz", **{"x": x, "label": LABEL} | arrays)
        data = CREWS.load(CrewsConfig(dataset=str(tmp_path / "lab.npz"), **settings))
        mean, deviation = (np.ravel(each)[0] for each in data.scale_of(0))
        sides = (data.train, data.validation, data.test)
        return *(np.round(side.x[0, :, 0, 0] * deviation + mean).astype(int) if side else [] for side in sides), data

    return load


def shared(group, *sides):
    """How many of a group's values are on more than one side."""
    return sum(len(set(group[rows])) for rows in sides) - len(set(group[np.concatenate(sides)]))


@pytest.mark.parametrize(
    ("arrays", "split_by", "held_out"),
    [
        ({"user": USER, "recording": RECORDING}, None, "user"),
        ({"user": np.array(list("abcdefghij"))[USER], "recording": RECORDING % 6}, None, "user"),
        ({"user": USER, "test": USER > 7}, None, "user"),
        ({"user": USER, "test": ROW % 5 == 0}, "user", "user"),
        ({"user": USER, "recording": RECORDING}, "recording", "recording"),
        ({"recording": RECORDING}, None, "recording"),
        ({"user": USER, "recording": RECORDING}, "sample", "sample"),
        ({"user": USER, "test": ROW % 5 == 0}, None, "sample"),
    ],
)
def test_the_largest_unit_that_the_file_names_is_held_out_for_test_and_validation(load, arrays, split_by, held_out):
    *sides, data = load(arrays, split_by=split_by, validation_fraction=0.25)
    assert sorted(np.concatenate(sides)) == list(ROW) and data.held_out.split()[0] == data.split_by == held_out
    assert (shared(USER, *sides) == 0) == (held_out == "user")
    assert (shared(RECORDING, *sides) == 0) == (held_out != "sample")
    if held_out == "user":
        assert [len(set(USER[rows])) for rows in sides] == [6, 2, 2]


def test_the_seed_chooses_the_users(load):
    assert len({tuple(load({"user": USER}, split_seed=seed)[2]) for seed in (0, 0, 1)}) == 2


def test_users_who_have_one_class_each_are_drawn_from_every_class(load):
    train, _, test, _ = load({"user": (user := ROW % 12), "label": LABEL})
    assert not shared(user, train, test) and sorted(set(LABEL[test])) == [0, 1, 2]


@pytest.mark.parametrize("user", [LABEL, 0 * USER], ids=["who it is", "one user"])
def test_where_no_user_can_be_spared_that_is_said(load, user):
    data = load({"user": user})[-1]
    assert data.held_out == "sample" and "people whom training has seen" in data.warnings[0]
    with pytest.raises(InputError, match="--split_by=user: most classes"):
        load({"user": user}, split_by="user")


def test_two_users_leave_none_to_validate_on(load):
    train, _, test, data = load({"user": (user := USER // 5)}, validation_fraction=0.2)
    assert not shared(user, train, test) and "validation shares its users" in data.warnings[0]


def test_folds_hold_whole_users_or_any_array_of_the_file(load, tmp_path):
    arrays = {"user": USER, "Room": ROOM}
    tested = [load(arrays, folds=5, fold=fold)[2] for fold in range(5)]
    assert not shared(USER, *tested) and sorted(np.concatenate(tested)) == list(ROW)
    assert shared(USER, *load(arrays, folds=5, fold=0, fold_by="sample")[::2]) == 10
    assert "too few users" in load({"user": USER}, folds=11, fold=0)[-1].warnings[0]
    *_, test, data = load(arrays, fold_by="Room", fold=1)
    assert set(ROOM[test]) == {1} and (data.held_out, data.warnings) == ("room 1", ())
    assert every_fold({"dataset": [str(tmp_path / "lab.npz")], "fold_by": ["room"]}) == {"fold": range(2)}
    with pytest.raises(InputError, match=r"--fold_by=day: .* no array named day; it holds x, label, user, room"):
        load(arrays, fold_by="day", fold=0)


def test_a_test_set_that_divides_recordings_or_repeats_training_is_refused(load):
    arrays = {"recording": RECORDING, "test": ROW % 5 == 0}
    with pytest.raises(InputError, match="recordings have samples in both"):
        load(arrays)
    assert load(arrays, split_by="sample")[-1].held_out == "sample"
    with pytest.raises(InputError, match="120 of the 120 test samples are also training samples"):
        make_views(np.random.default_rng(0).normal(size=(120, 2, 3, 2))[ROW % 120], LABEL, test=ROW >= 120)


@pytest.mark.parametrize(("gain", "offset"), [(10, 0), (1, 20), (1e-9, -1e-6)])
def test_a_receivers_level_changes_nothing_that_the_encoders_see(gain, offset):
    arrays = tiny.arrays(3, missing=0.2)
    louder = arrays | {
        "x": arrays["x"] * np.array([1, gain, 1])[:, None, None] + np.array([0, offset, 0])[:, None, None]
    }
    runs = [
        TrainedRun(config := CrewsConfig(), data, model(CREWS.init(config, data, jax.random.key(0))))
        for data in (make_views(**arrays), make_views(**louder))
    ]
    np.testing.assert_allclose(*(run.data.test.x for run in runs), atol=1e-5)
    views = [np.nan_to_num(each["x"][:, 1])[arrays["present"][:, 1]] for each in (arrays, louder)]
    np.testing.assert_allclose(*(run.encode(2, x) for run, x in zip(runs, views, strict=True)), atol=1e-4)
    assert np.abs(make_views(**louder, scale="shared").test.x - make_views(**arrays, scale="shared").test.x).max() > 0.5


def test_a_receiver_can_read_the_views_of_another_place():
    """Each place has its own mean in each feature, which must not be taken for the receiver's level."""
    random = np.random.default_rng(0)
    x = 5 + random.normal(size=(400, 2, 4, 60)) + random.normal(size=(2, 1, 60))
    data = make_views(x, np.arange(400) % 2)
    (own, spread), (other, _) = data.scale_of(0), data.scale_of(1)
    assert np.sqrt(np.mean(((own - other) / spread) ** 2)) < 0.4  # and above 1 between the places' means


def test_a_constant_or_far_feature_is_not_spoilt_by_the_levels():
    x = np.random.default_rng(0).normal(size=(400, 2, 4, 6)) * np.array([1, 1.3])[:, None, None]
    x[..., 0], x[..., 1] = 255, x[..., 1] + 1e4
    data = make_views(x, np.arange(400) % 2)
    assert not data.train.x[..., 0].any()
    np.testing.assert_allclose(data.train.x[..., 1:].std(axis=(1, 2)), 1, atol=0.1)


def test_a_faint_feature_stays_faint_and_a_dead_or_unheard_receiver_harms_no_other():
    x = np.random.default_rng(0).normal(size=(4000, 4, 2, 3))
    x[:, 1, :, 0] *= 0.01
    x[:, 2] = 7
    test = np.arange(4000) >= 3000
    data = make_views(x, np.arange(4000) % 2, test=test, present=(np.arange(4) < 3) | test[:, None])
    spread = data.test.x.std(axis=(1, 2))
    np.testing.assert_allclose(spread[1] / spread[0], [0.01, 1, 1], rtol=0.1)
    assert np.abs(data.test.x[2]).max() < 0.05 and np.abs(data.test.x[3]).max() < 6


def test_a_method_that_replays_does_so_under_the_strong_preset():
    (run,) = plan_runs(CREWS, grid(CrewsConfig(preset="strong")), make_views(**tiny.arrays()))
    assert (run.config.replay_weight, run.config.cache_depth) == (0.9, 8)


@pytest.mark.usefixtures("quick_compiles")
def test_a_sample_of_which_nothing_arrives_is_a_guess():
    arrays = tiny.arrays(2, noise=0.1)
    data = make_views(arrays["x"], arrays["label"], user=np.arange(90) // 15, validation_fraction=0.2)
    config = CrewsConfig(method="linear", rounds=100, eval_every=100, condition="loss", test_drop_rate=0.9)
    results = sweep(CREWS, [config], data=data).isel(run=0, round=0)
    guessed = 0.19 + 0.81 / 3
    expected = {"answered_accuracy": 1, "answered_macro_f1": 1, "empty_rate": 0.81}
    expected |= dict.fromkeys(("test_accuracy", "validation_accuracy", "test_macro_f1"), guessed)
    assert {name: results[name].item() for name in expected} == pytest.approx(expected, abs=1e-5)
    assert [results[name].item().split()[0] for name in ("held_out", "split_by", "scale")] == [
        "user",
        "user",
        "receiver",
    ]
