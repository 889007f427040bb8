"""Make the training file daily_sports from "Daily and Sports Activities" by Billur Barshan and Kerem Altun.

    python -m experiments.crews.daily_sports --data_dir=data --out=daily_sports.npz

`--data_dir` is the unpacked folder of the UCI Machine Learning Repository's download, which holds a01/p1/s01.txt and so
on. A segment is 125 rows at 25 Hz, of five units with nine channels each. Every second segment is used.
"""

from pathlib import Path

import numpy as np
from absl import flags

from sweep_jax import InputError
from sweep_jax.commands.program import run_program
from sweep_jax.store.files import FORMAT_VERSION, atomic_write

ACTIVITIES, PEOPLE, SEGMENTS = range(1, 20), range(1, 9), range(1, 61, 2)
TEST_PEOPLE = (7, 8)
SECONDS, RATE, UNITS, CHANNELS = 5, 25, 5, 9


def views_of(path: Path) -> np.ndarray:
    """(unit, second, 18): the mean of each channel in that second, and then its deviation."""
    try:
        rows = np.loadtxt(path, delimiter=",").reshape(SECONDS, RATE, UNITS, CHANNELS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} is not a segment of {SECONDS * RATE} rows and {UNITS * CHANNELS} columns: {error}"
        ) from None
    return np.concatenate([rows.mean(axis=1), rows.std(axis=1)], axis=-1).swapaxes(0, 1)


def write(folder: Path, out: Path) -> None:
    if out.exists() or out.suffix != ".npz":
        raise InputError(f"--out={out} must be a new file that ends in .npz.")
    index = np.array([(a, p, s) for a in ACTIVITIES for p in PEOPLE for s in SEGMENTS])
    x = np.array([views_of(folder / f"a{a:02}" / f"p{p}" / f"s{s:02}.txt") for a, p, s in index], np.float16)
    with atomic_write(out) as partial:
        activity, user, _ = index.T
        np.savez(
            partial, x=x, label=activity - 1, user=user, test=np.isin(user, TEST_PEOPLE), format_version=FORMAT_VERSION
        )


if __name__ == "__main__":
    flags.DEFINE_string("data_dir", "data", "The folder that holds a01 to a19.")
    flags.DEFINE_string("out", "daily_sports.npz", "The training file to write.")
    run_program(lambda: write(Path(flags.FLAGS.data_dir), Path(flags.FLAGS.out)), __doc__)
