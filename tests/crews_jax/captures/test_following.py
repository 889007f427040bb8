"""A growing capture gives the windows that the whole file would."""

import os
import time

import numpy as np
import pytest

from crews_jax.captures import opening
from crews_jax.captures.following.follower import Follower
from crews_jax.captures.following.sources import GrowingFile
from crews_jax.captures.norms import Norm
from crews_jax.captures.prepare.windows import window_view
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.streams import stream_of
from tests.crews_jax.captures import simulated as sim

RECIPE = Recipe(recipe="amplitude", frames=8, bins=4, split_seconds=2.0, hop_seconds=1.0)
UNIX = 1_700_000_000


def follower(path, **options):
    return Follower(GrowingFile(path), "door", RECIPE, Norm(), print, **options)


def drained(follower):
    views = {}
    while True:
        views |= (progress := follower.poll()).views
        if not progress.is_behind:
            return views


def appended(path, follower, data, pieces=1):
    views = {}
    for part in np.split(
        np.frombuffer(data, np.uint8), np.sort(np.random.default_rng(0).choice(len(data), pieces - 1))
    ):
        with path.open("ab") as file:
            file.write(part.tobytes())
        views |= drained(follower)
    return views


@pytest.mark.parametrize("kind", ["intel", "nexmon", "ubilocate", "esp32"])
def test_pieces_that_end_anywhere_give_the_windows_of_the_whole_file(tmp_path, kind):
    path, data = tmp_path / "capture", sim.capture_bytes(kind, 0.03, np.arange(0, 8.02, 0.02))
    following = follower(path, began=UNIX)
    views = appended(path, following, data, pieces=40) | following.poll(is_last=True).views
    stream = stream_of(opening.read(str(path), RECIPE), RECIPE)
    assert list(views) == list(range(UNIX, UNIX + 7))
    for number, x in views.items():
        np.testing.assert_allclose(x, window_view(stream, number - UNIX, 2.0, RECIPE, Norm()).x, rtol=5e-3)


def test_a_backlog_is_dated_by_its_files_last_change_across_the_counters_wrap(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(sim.ticking_log(0, 70.05, counter=2**32 / 1e6 - 20))
    os.utime(path, (UNIX + 70, UNIX + 70))
    views = drained(follower(path))
    assert list(views) == list(range(UNIX, UNIX + 68))
    assert [number - UNIX for number, x in views.items() if x.std(axis=0).max() > 0.02] == list(range(29, 60))


@pytest.mark.parametrize("replaces", [False, True])
@pytest.mark.parametrize("counter", [500.0, 3000.0], ids=["steps back", "seems to step on"])
def test_a_board_that_starts_again_is_dated_anew(tmp_path, replaces, counter):
    now = [UNIX + 9.95]
    following = follower(path := tmp_path / "a.csv", present=lambda: now[0])
    assert not drained(following)
    assert list(appended(path, following, sim.ticking_log(0, 10, counter))) == list(range(UNIX, UNIX + 8))
    now[0] += 100
    if replaces:
        path.unlink()
    later = appended(path, following, sim.ticking_log(0, 10))
    assert set(range(UNIX + 102, UNIX + 108)) <= later.keys() <= {UNIX + 8, *range(UNIX + 99, UNIX + 109)}


def test_what_precedes_a_restart_in_a_backlog_is_not_dated_wrongly(tmp_path, capsys):
    (path := tmp_path / "a.csv").write_bytes(sim.ticking_log(0, 30, 100) + sim.ticking_log(0, 10.05))
    os.utime(path, (now := round(time.time()), now))
    assert list(drained(follower(path))) == list(range(now - 9, now - 2))  # a restart costs a few packets
    assert "cannot be dated" in capsys.readouterr().out


def test_a_file_of_another_kind_is_named(tmp_path, capsys):
    (path := tmp_path / "a.csv").write_text("no,capture\n")
    assert not follower(path).poll(is_last=True).views and "unknown format" in capsys.readouterr().out
