import collections
import dataclasses
import errno
import json
import shutil

import filelock
import numpy as np
import pytest
import xarray as xr

from sweep_jax import InputError, grid, load_results, sweep
from sweep_jax.engine.groups import Group
from sweep_jax.store import checkpoint
from sweep_jax.store.folder import ResultFolder
from tests.sweep_jax.toy import TOY, ToyConfig

CONFIGS = grid(ToyConfig(rounds=20), learning_rate=[0.1, 1e30], seed=range(2))


def stop_after_a_checkpoint(monkeypatch, out, error=KeyboardInterrupt, **options):
    """Leave the two sound runs in flight, at their first evaluation."""
    save = checkpoint.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise error

    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, OSError)):
        patch.setattr(checkpoint, "save", save_and_stop)
        sweep(TOY, CONFIGS, out=out, chunk_size=4, checkpoint_seconds=0, **options)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("chunk_size", "error"), [(1, KeyboardInterrupt), (3, OSError(errno.ENOSPC, "No space left"))])
def test_a_moved_folder_goes_on_from_its_checkpoint_at_another_chunk_size(monkeypatch, tmp_path, chunk_size, error):
    expected = sweep(TOY, CONFIGS)
    monkeypatch.chdir(tmp_path)
    stop_after_a_checkpoint(monkeypatch, "first", error)
    assert [place.segments for place in checkpoint.find(ResultFolder("first").in_flight).values()] == [1] * 2
    shutil.move("first", "second")

    # A run that started again from round 0 would call the start, which is taken away.
    programs = Group.programs
    monkeypatch.setattr(
        Group,
        "programs",
        lambda group, shape, device, pool=None: (
            programs(group, shape, device, pool) if pool else programs(group, shape, device)._replace(start=None)
        ),
    )
    xr.testing.assert_allclose(sweep(TOY, CONFIGS, out="second", chunk_size=chunk_size), expected)
    assert not ResultFolder("second").in_flight.exists()


def test_a_checkpoints_leaves_are_found_by_their_paths(tmp_path):
    before, after, other = (collections.namedtuple("State", names) for names in ("a b", "b a", "a c"))
    saved = checkpoint.Snapshot(1, before(np.array([1]), np.array([2])), {"loss": np.ones((1, 1))}, np.ones(1, bool))
    places = list(checkpoint.save(tmp_path, ["r1"], saved).values())
    assert checkpoint.restore("toy", [None], places, after(0, 0)).states == after(a=1, b=2)
    with pytest.raises(InputError, match=r"does not fit this run's state, at \.b, \.c"):
        checkpoint.restore("toy", [None], places, other(0, 0))


def test_a_wider_grid_computes_only_the_new_runs(tmp_path):
    finished = []
    counted = dataclasses.replace(TOY, finish=lambda config, data, curves: finished.append(config.seed) or curves)
    sweep(counted, grid(ToyConfig(), seed=[0, 1]), out=tmp_path)
    wider = sweep(counted, grid(ToyConfig(), seed=[1, 2]), out=tmp_path)
    assert sorted(finished) == [0, 1, 2]
    assert wider["seed"].values.tolist() == [1, 2]
    assert load_results(tmp_path)["seed"].values.tolist() == [0, 1, 2]


def test_results_so_far_are_readable_while_a_sweep_runs(monkeypatch, tmp_path):
    seen = []
    monkeypatch.setattr("sweep_jax.engine.devices.os.sched_getaffinity", lambda _: {0}, raising=False)
    sweep(
        TOY,
        grid(ToyConfig(), seed=range(3)),
        out=tmp_path,
        watchers=[lambda *_: seen.append(load_results(tmp_path).sizes["run"])],
    )
    assert seen == [1, 2, 3]


def test_a_folder_that_cannot_be_joined_is_refused_and_left_alone(tmp_path):
    out = tmp_path / "out"
    sweep(TOY, [ToyConfig()], out=out)
    (tmp_path / "thesis.tex").write_text("mine")
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match="other data under the same name"):
        sweep(TOY, [ToyConfig(seed=1)], out=out, data={"target": np.float32(2)})
    with pytest.raises(InputError, match="holds results of toy, not of other"):
        sweep(dataclasses.replace(TOY, name="other"), [ToyConfig()], out=out)
    with pytest.raises(InputError, match="files that no sweep wrote"):
        sweep(TOY, [ToyConfig()], out=tmp_path)
    with pytest.raises(InputError, match="is a file"):
        sweep(TOY, [ToyConfig()], out=tmp_path / "thesis.tex")
    with filelock.FileLock(out / ".lock"), pytest.raises(InputError, match="being written by another sweep"):
        sweep(TOY, [ToyConfig(seed=1)], out=out)
    assert {path: content for path, content in snapshot(tmp_path).items() if path.name != ".lock"} == {
        path: content for path, content in before.items() if path.name != ".lock"
    }


@pytest.mark.parametrize("pattern", ["manifest.json", "runs/*.json"])
def test_a_newer_file_is_refused_by_name(tmp_path, pattern):
    sweep(TOY, [ToyConfig()], out=tmp_path)
    (path,) = tmp_path.glob(pattern)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match=f"{path.name} has format_version 99"):
        load_results(tmp_path)
    with pytest.raises(InputError, match=f"{path.name} has format_version 99"):
        sweep(TOY, [ToyConfig()], out=tmp_path)


def test_folders_merge_unless_one_name_stands_for_two_data_sets(tmp_path):
    first, second, third, fourth = (tmp_path / name for name in "abcd")
    quiet = dataclasses.replace(TOY, report=lambda *_: None)
    sweep(quiet, grid(ToyConfig(), seed=[0, 1]), out=first)
    sweep(quiet, grid(ToyConfig(), seed=[1, 2]), out=second)
    sweep(quiet, [ToyConfig(seed=3, target=5.0)], out=third, data={"target": np.float32(1)})  # the same data, renamed
    merged = load_results(first, second, third)
    assert (merged["seed"].values.tolist(), set(merged["target"].values)) == ([0, 1, 2, 3], {1.0})
    sweep(quiet, [ToyConfig()], out=fourth, data={"target": np.float32(2)})
    with pytest.raises(InputError, match="different data"):
        load_results(first, fourth)
