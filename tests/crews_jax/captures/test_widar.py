from pathlib import Path

import numpy as np
import pytest
import scipy.io

from crews_jax.captures.prepare.job import make_samples
from crews_jax.captures.prepare.sample import make_sample
from crews_jax.captures.prepare.selection import matches, select
from crews_jax.captures.prepare.training_file import training_arrays
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.widar.gestures import gesture_name
from crews_jax.captures.widar.tree import read_widar_tree
from crews_jax.captures.widar.velocity_views import project_views
from sweep_jax import InputError
from tests.crews_jax.captures import simulated as sim


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def only_sample(root, recipe, kind=None):
    catalogue = read_widar_tree(root, kind)
    (recording,) = catalogue.recordings
    return make_sample(recording, catalogue.receivers, catalogue.kind, recipe)


@pytest.mark.parametrize(
    ("date", "user", "gesture_id", "name"),
    [
        (20181109, "1", 4, "slide"),
        (20181109, "1", 6, "draw_n_v"),
        (20181115, "1", 4, "draw_o_v"),
        (20181128, "6", 4, "draw_o_h"),
        (20181121, "3", 1, "slide"),
        (20181130, "10", 9, "draw_rectangle_h"),
        (20181205, "2", 1, "draw_o_h"),
        (20181205, "3", 1, "slide"),
        (20181112, "1", 10, "draw_0"),
        (20181116, "1", 0, "draw_0"),
        (20181208, "3", 4, None),
        (20181209, "2", 2, None),
        (20181109, "1", 0, None),
        (20181101, "1", 1, None),
    ],
)
def test_a_label_depends_on_date_user_and_id(date, user, gesture_id, name):
    assert gesture_name(date, user, gesture_id) == name


def test_the_tree_as_distributed(tmp_path):
    root = touch(
        tmp_path,
        "CSI_20181109/user2/user2-4-1-2-3-r1.dat",
        "CSI_20181109/user2/USER2-4-1-2-3-R6.DAT",
        "CSI_20181109/user2/._user2-4-1-2-3-r2.dat",
        "CSI_20181109/user2/user2-9-1-1-1-r1.dat",
        "CSI_20181109/user2/notes.dat",
        "CSI_20181109/z/user2-4-1-2-3-r1.dat",
        "20181118_user2_3/user2/user2-4-1-2-3-r1.dat",
    )
    (root / "CSI_20181109/loop").symlink_to(root)
    catalogue = read_widar_tree(root)
    first, second = catalogue.recordings
    assert (first.label, second.label, second.facts["room"]) == ("slide", "draw_o_v", 2)
    assert first.facts == {"date": 20181109, "room": 1, "user": "2", "location": 1, "orientation": 2, "repetition": 3}
    assert [path is not None for path in first.paths] == [True, False, False, False, False, True]
    assert [fault.cause[:16] for fault in catalogue.faults] == [
        "not named as Wid",
        "Widar lists no g",
        "a second copy of",
    ]

    assert select(catalogue, "label", ["Draw-O-V"], "gestures").recordings == [second]
    assert matches(catalogue.recordings, "room", ["2"], "test_rooms").tolist() == [False, True]
    with pytest.raises(InputError, match=r"--users: no recording has the user 5. They have 2"):
        select(catalogue, "user", ["user2", "5"], "users")


def test_ids_are_never_merged_across_undated_folders(tmp_path):
    touch(tmp_path, "monday/user1-4-1-1-1-r1.dat", "friday/user1-4-1-1-2-r1.dat")
    with pytest.raises(InputError, match=r"friday has no date.*--date"):
        read_widar_tree(tmp_path)
    assert read_widar_tree(tmp_path / "monday").recordings[0].label == "gesture_id_4"
    assert read_widar_tree(tmp_path, date=20181115).recordings[0].label == "draw_o_v"


def test_a_faulty_capture_costs_only_its_receiver(tmp_path):
    data = sim.capture_bytes("intel", 1.0, np.arange(200) / 200)
    for receiver, content in enumerate([b"", data, data[:-9], data[: 215 * 40], data], 1):
        (tmp_path / f"user1-1-1-1-1-r{receiver}.dat").write_bytes(content)
    sample = only_sample(tmp_path, Recipe())
    assert sample.present.tolist() == sample.x.any(axis=(1, 2)).tolist() == [False, True, False, False, True, False]
    assert [(fault.receiver, fault.cause[:14]) for fault in sample.faults] == [
        ("1", "empty (0 bytes"),
        ("3", "cut off inside"),
        ("4", "cut off: lasts"),
        ("6", "missing (no ca"),
    ]


def test_dfs_bins_are_centred_and_a_zero_receiver_is_absent(tmp_path):
    spectra = np.zeros((6, 121, 900))
    spectra[:5, 20, :450] = spectra[:5, -30, 450:] = 1
    scipy.io.savemat(tmp_path / "user1-1-1-1-1-dfs.mat", {"doppler_spectrum": spectra})
    recipe = Recipe(frames=4)
    sample = only_sample(tmp_path, recipe)
    assert recipe.doppler_hz[sample.x[0].argmax(axis=1)].tolist() == [20, 20, -30, -30]
    assert sample.present.tolist() == [True] * 5 + [False] and "zeros" in sample.faults[0].cause


def test_a_cut_or_damaged_matlab_file_is_named(tmp_path):
    path, random = tmp_path / "user1-1-1-1-1-bvp.mat", np.random.default_rng(0)
    scipy.io.savemat(path, {"velocity_spectrum_ro": random.random((20, 20, 3))}, do_compression=True)
    clean = path.read_bytes()
    assert only_sample(tmp_path, Recipe()).present.all()
    for at in [*random.integers(128, 300, 20), *random.integers(128, len(clean) - 8, 20)]:
        for data in (clean[:at], clean[:at] + random.bytes(8) + clean[at + 8 :]):
            path.write_bytes(data)
            sample = only_sample(tmp_path, Recipe())
            assert not sample.present.any() and sample.faults[0].path == str(path)


def test_raw_captures_and_their_dfs_file_give_one_sample(shared_data):
    recipe = Recipe(recipe="widar")
    raw, dfs = (only_sample(shared_data / "widar3_raw_sample", recipe, kind) for kind in ("raw", "dfs"))
    np.testing.assert_allclose(raw.x, dfs.x, atol=1e-6)


def test_views_equal_an_independent_projection(shared_data):
    profiles = dict(np.load(shared_data / "widar3_bvp/bvp_g6.npz"))
    expected = np.load(shared_data / "widar3_bvp/projection_check.npz")
    ends = np.cumsum(profiles["length"])
    for index in expected["index"]:
        profile = profiles["frames"][ends[index] - profiles["length"][index] : ends[index]] * profiles["scale"]
        views = project_views(profile, int(profiles["location"][index]), int(profiles["orientation"][index]))
        np.testing.assert_allclose(views.transpose(0, 2, 1), expected[f"views_{index}"], atol=1e-6)


def test_the_bvp_folder_gets_its_labels_and_names_its_faults(shared_data, tmp_path):
    catalogue, recipe = read_widar_tree(shared_data / "widar3_bvp/BVP"), Recipe(frames=4, bins=5)
    samples = make_samples(catalogue, recipe, tmp_path)
    arrays = training_arrays(catalogue, samples, recipe)
    assert {Path(fault.path).name[:14]: fault.cause for fault in samples.faults} == {
        "user1-6-7-3-5-": "has no frames",
        "user15-3-5-1-2": "has no frames",
        "user15-5-4-5-2": "velocity_spectrum_ro has shape (20, 20), not (20, 20, frames)",
        "user8-5-3-5-5-": "empty (0 bytes)",
    }
    assert len(arrays["x"]) == 237 and str(arrays["note"]).startswith("semi-synthetic: ")

    # The repacked set names its gestures apart from our table. Its recordings are recognised by their content.
    other = dict(np.load(shared_data / "widar3_bvp/bvp_g6.npz"))
    starts, compared = np.cumsum(other["length"]) - other["length"], 0
    for recording in catalogue.recordings:
        for index in np.flatnonzero(np.all([other[fact] == int(v) for fact, v in recording.facts.items()], axis=0)):
            if Path(recording.paths[0]).stat().st_size > 1000:
                profile = scipy.io.loadmat(recording.paths[0])["velocity_spectrum_ro"].reshape(20, 20, -1)
                if np.allclose(other["frames"][starts[index]] * other["scale"], profile[..., 0], atol=2e-4):
                    assert recording.label == other["class_names"][other["label"][index]]
                    compared += 1
    assert compared > 50
