"""Make the training file widar3_views from the velocity profiles (BVP) of Widar 3.0, by Zheng and others.

    python -m experiments.crews.widar3_views --widar_dir=data/BVP --out=widar3_views.npz

It takes six gestures from each session that has them all, and tests on the fifth repetition. Each profile is projected
to the six receivers, so the views are semi-synthetic.
"""

import contextlib
import itertools
from pathlib import Path

import numpy as np
from absl import flags

from crews_jax.captures import CaptureError
from crews_jax.captures.widar import velocity_views
from crews_jax.captures.widar.gestures import GESTURES
from crews_jax.captures.widar.matlab import read_bvp
from crews_jax.captures.widar.tree import read_widar_tree
from sweep_jax import InputError
from sweep_jax.commands.program import run_program
from sweep_jax.store import files

CLASSES, FRAMES, DOPPLER_HZ, BLUR_HZ = GESTURES[:6], 16, np.arange(-30, 31, 3), 2.0
SESSIONS = {20181130: (10, 11, 12, 13, 14, 15, 16, 17, 5), 20181204: (1,), 20181209: (6,), 20181211: (3, 7, 8, 9)}


def views_of(profile: np.ndarray, location: int, orientation: int) -> np.ndarray:
    """(frame, vx, vy) to (receiver, 16, 21): the square root of power, in steps of 1/128."""
    shifts = velocity_views.doppler_of_cells(location, orientation)
    power = profile.reshape(len(profile), -1) @ np.exp(-0.5 * ((shifts[..., None] - DOPPLER_HZ) / BLUR_HZ) ** 2)
    blend = np.maximum(1 - np.abs(np.linspace(0, len(profile) - 1, FRAMES)[:, None] - np.arange(len(profile))), 0)
    return np.round(128 * np.sqrt(blend @ power)) / 128


def write(folder: str, out: Path) -> None:
    if out.exists() or out.suffix != ".npz":
        raise InputError(f"--out={out} must be a new file that ends in .npz.")
    recordings, rows = read_widar_tree(folder, "bvp").recordings, []
    sessions = [(date, str(user)) for date, users in SESSIONS.items() for user in users]
    for session, each in itertools.product(sessions, recordings):
        if (each.facts.get("date"), each.facts["user"]) == session and each.label in CLASSES:
            place = int(each.facts["location"]), int(each.facts["orientation"])
            with contextlib.suppress(CaptureError):  # a few files of the download are empty
                x = views_of(read_bvp(Path(str(each.paths[0]))), *place).astype(np.float16)
                rows.append((x, CLASSES.index(each.label), each.facts["repetition"] == 5, int(session[1])))
    if not rows:
        raise InputError(f"--widar_dir={folder} has no profiles of the dates {', '.join(map(str, SESSIONS))}.")
    arrays = dict(zip(("x", "label", "test", "user"), map(np.array, zip(*rows, strict=True)), strict=True))
    files.write_arrays(out, arrays | {"class_names": CLASSES, "doppler_hz": DOPPLER_HZ, "note": velocity_views.NOTE})
    print(f"Wrote {len(rows):,} recordings to {out}.")


if __name__ == "__main__":
    flags.DEFINE_string("widar_dir", "data", "The folder of the unpacked BVP files.")
    flags.DEFINE_string("out", "widar3_views.npz", "The training file to write.")
    run_program(lambda: write(flags.FLAGS.widar_dir, Path(flags.FLAGS.out)), __doc__)
