"""Time crews-prepare's work beside plain NumPy versions of both recipes, on one core and copies of one recording.

  python benchmarks/prepare.py --sample=data/widar3_raw_sample

Both sides read the same files with csiread and must give the same spectra. Each is timed after one untimed pass, in
alternation, and the median of the repeats is shown. Start-up (imports and compiling) is reported apart.
"""

import functools
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import csiread
import jax
import numpy as np
import pandas as pd
import scipy.signal
import threadpoolctl
from absl import flags

from crews_jax.captures.prepare.job import make_samples
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.widar.tree import read_widar_tree
from sweep_jax import InputError
from sweep_jax.commands.program import run_program
from sweep_jax.commands.terminal import print_table

FLAGS = flags.FLAGS
INTEL_PILOTS = [18, 25]  # subcarriers 7 and 21


def plain_ratio(csi: np.ndarray, time: np.ndarray, recipe: Recipe) -> np.ndarray:
    """The default recipe for CSI (packet, data subcarrier, antenna), as (frame, bin)."""
    gaps = np.minimum(np.diff(time), 4 * np.median(np.diff(time)))
    weight = np.r_[gaps[0], gaps] + np.r_[gaps, gaps[-1]]
    power = np.average(np.abs(csi) ** 2, axis=0, weights=weight)
    strongest = power.sum(axis=0).argmax()
    reference, level = csi[:, :, [strongest]], power[:, [strongest]]
    ratio = np.delete(csi, strongest, axis=2) * (reference.conj() * level / (np.abs(reference) ** 2 + 1e-3 * level))
    ratio = ratio.reshape(len(time), -1)

    lag = time - recipe.frame_times(time[-1])[:, None]
    near = np.exp(-0.5 * (lag / 0.08) ** 2)
    static = (near * weight) @ ratio / (near @ weight)[:, None]
    moving = ratio - (near / near.sum(axis=0)).T @ static
    window = 0.005 ** ((2 * lag / recipe.window_seconds) ** 2) * weight
    components = moving @ np.linalg.eigh((moving.conj().T * window.sum(axis=0)) @ moving)[1][:, -3:]

    waves = np.exp(-2j * np.pi * np.outer(time, recipe.doppler_hz))
    spectra = np.sum([np.abs((window * component) @ waves) ** 2 for component in components.T], axis=0)
    total = spectra.sum(axis=1, keepdims=True)
    return spectra / (total + 0.01 * total.mean())


def plain_widar(csi: np.ndarray) -> np.ndarray:
    """The Widar authors' steps for CSI (packet, subcarrier, antenna), as (packet, 121) from -60 to 60 Hz."""
    amplitude, phase = np.abs(csi), np.exp(1j * np.angle(csi))
    steadiest = (amplitude.mean(axis=0) / amplitude.std(axis=0, ddof=1)).mean(axis=0).argmax()
    least = np.where(amplitude > 0, amplitude, np.inf).min(axis=0)
    reference = ((amplitude + 1000 * least.mean()) * phase)[:, :, [steadiest]]
    products = (np.delete(np.abs(amplitude - least) * phase, steadiest, axis=2) * reference.conj()).reshape(
        len(csi), -1
    )
    for order, hz, kind in ((6, 60, "lowpass"), (3, 2, "highpass")):
        products = scipy.signal.lfilter(*scipy.signal.butter(order, hz, kind, fs=1000), products, axis=0)
    direction = np.linalg.svd(products - products.mean(axis=0), full_matrices=False)[2][0].conj()
    segments = np.lib.stride_tricks.sliding_window_view(np.pad(products @ direction, 125), 251)
    power = np.abs(np.fft.fft(segments * 0.005 ** (np.linspace(-1, 1, 251) ** 2), 1000)[:, np.arange(-60, 61)]) ** 2
    return power / power.sum(axis=1, keepdims=True)


def prepare_plainly(folder: Path, recipe: Recipe) -> np.ndarray:
    x = []
    for recording in read_widar_tree(folder).recordings:
        views, length = [], 0
        for path in recording.paths:
            log = csiread.Intel(path, 3, 1, if_report=False)
            log.read()
            csi = log.get_scaled_csi(inplace=True)[..., 0]
            if recipe.recipe == "ratio":
                seconds = (log.timestamp_low - log.timestamp_low[0]) / 1e6
                views.append(plain_ratio(np.delete(csi, INTEL_PILOTS, axis=1), seconds, recipe))
            else:
                length = length or len(csi)
                columns = (recipe.frame_times(length / 1000) * 1000).astype(int)
                views.append(np.pad(plain_widar(csi), ((0, length), (0, 0)))[columns])
        x.append(np.sqrt(views).astype(np.float32))
    return np.stack(x)


def prepare(folder: Path, recipe: Recipe) -> np.ndarray:
    with tempfile.TemporaryDirectory() as parts:
        return make_samples(read_widar_tree(folder), recipe, Path(parts), workers=1).x


def copy_recording(sample: Path, folder: Path, copies: int) -> Path:
    captures = sorted(sample.glob("*-r[1-6].dat"))
    if len(captures) != 6:
        raise InputError(f"--sample={sample} must hold the six .dat files of one Widar recording.")
    (folder / "20181109").mkdir(parents=True)
    for copy in range(copies):
        for receiver, capture in enumerate(captures, 1):
            shutil.copyfile(capture, folder / "20181109" / f"user1-1-1-1-{copy + 1}-r{receiver}.dat")
    return folder


def measure(jobs: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """The median seconds of each job, by the clock that --clock names."""
    clock = time.process_time if FLAGS.clock == "cpu" else time.perf_counter
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats):
        for name, job in jobs.items():
            start = clock()
            job()
            seconds[name].append(clock() - start)
    return {name: statistics.median(values) for name, values in seconds.items()}


def compare(recipe: Recipe, few: Path, many: Path) -> dict[str, object]:
    ours, plain = functools.partial(prepare, few, recipe), functools.partial(prepare_plainly, few, recipe)
    first = measure({"ours": ours}, 1)["ours"]
    difference = np.abs(ours() ** 2 - plain() ** 2).max()
    if not difference < 1e-3:
        raise RuntimeError(f"The two versions of the {recipe.recipe} recipe differ by {difference}.")
    seconds = measure({"plain": plain, "ours": ours, "many": functools.partial(prepare, many, recipe)}, FLAGS.repeats)
    captures = 6 * FLAGS.recordings
    return {
        "recipe": recipe.recipe,
        "plain ms/capture": round(1000 * seconds["plain"] / captures, 2),
        "ours ms/capture": round(1000 * seconds["ours"] / captures, 2),
        "speed-up": round(seconds["plain"] / seconds["ours"], 2),
        "10x recordings take": round(seconds["many"] / seconds["ours"], 2),
        "compiling s": round(first - seconds["ours"], 1),
        "largest difference": float(f"{difference:.1e}"),
    }


def benchmark() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)
    sample = Path(FLAGS.sample or "")
    with tempfile.TemporaryDirectory() as scratch, threadpoolctl.threadpool_limits(1):
        few = copy_recording(sample, Path(scratch, "few"), FLAGS.recordings)
        many = copy_recording(sample, Path(scratch, "many"), 10 * FLAGS.recordings)
        rows = [compare(recipe, few, many) for recipe in (Recipe(), Recipe(recipe="widar", bins=121))]
    title = f"{FLAGS.recordings} and {10 * FLAGS.recordings} copies of one recording, one core, {FLAGS.clock} time"
    print_table(pd.DataFrame(rows), title)


if __name__ == "__main__":
    flags.DEFINE_string("sample", None, "A folder with the six .dat files of one Widar recording.")
    flags.DEFINE_integer("recordings", 8, "Copies in the small job. The large job has ten times as many.", 1, 999)
    flags.DEFINE_integer("repeats", 3, "Timed passes of each job.", 1)
    flags.DEFINE_enum("clock", "wall", ["wall", "cpu"], "wall for an idle machine, cpu for a shared one.")
    run_program(benchmark, __doc__)
