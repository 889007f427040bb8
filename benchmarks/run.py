"""Time this toolkit beside its peers on the same jobs, and check that all reach the same score.

    python -m benchmarks.run --mnist=data/mnist --cifar10=data/cifar10 --views=widar3_views.npz

Run it on an idle Linux machine. On a GPU, the peers use that GPU too.
"""

import json
import math
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from absl import flags

from benchmarks import measure, tables
from benchmarks.jobs import JOBS, Inputs, Job, Peer
from sweep_jax import InputError
from sweep_jax.commands import terminal
from sweep_jax.commands.program import run_program
from sweep_jax.store import files
from sweep_jax.store.folder import environment, new_folder

FLAGS = flags.FLAGS
flags.DEFINE_list("jobs", list(JOBS), "Which jobs to time.")
flags.DEFINE_string("mnist", None, "The folder of MNIST's files; without it they are downloaded.")
flags.DEFINE_string("cifar10", None, "The folder of CIFAR-10's binary files; without it they are downloaded.")
flags.DEFINE_string("views", None, "A CREWS training file in which every view is present.")
flags.DEFINE_string("pfl_python", ".venv-pfl/bin/python", "The Python that has pfl, which pins an old absl-py.")
flags.DEFINE_integer("repeat_seeds", 1, "Multiply each training job's seeds, as to fill a GPU.", lower_bound=1)
flags.DEFINE_float("peer_share", 1, "Peers do this share of the runs, and their steady time is scaled up.", 0, 1)
flags.DEFINE_list("in_full", [], "Set-ups, such as loop, that do every run whatever --peer_share says.")
flags.DEFINE_multi_string("setup", [""], "Time only the set-ups whose name holds this, such as 'a process a core'.")
flags.DEFINE_string("out", None, "A new folder for the tables and the plot.")


def time_ours(job: Job, out: Path) -> dict[str, Any]:
    timing = measure.time_process([*job.command, f"--out={out}"])
    return {
        "library": "this toolkit",
        "setup": "",
        "runs_timed": len(job.runs),
        "seconds": timing.seconds,
        "steady_seconds": measure.working_seconds(timing, out, job.table),
        "peak_bytes": timing.peak_bytes,
        "score": our_score(job, out, job.runs),
    }


def share_of_runs(job: Job, peer: Peer) -> list[dict[str, Any]]:
    """The runs that the peer does: evenly spread over the grid, and as many for each core."""
    cores, share = len(measure.cores()), 1 if peer.setup.split(",")[0] in FLAGS.in_full else FLAGS.peer_share
    count = min(len(job.runs), cores * max(1, math.ceil(share * len(job.runs) / cores)))
    return [job.runs[index] for index in np.linspace(0, len(job.runs) - 1, count).round().astype(int)]


def our_score(job: Job, out: Path, runs: list[dict[str, Any]]) -> float:
    """Our mean score over these runs."""
    return pd.read_csv(out / job.table).merge(pd.DataFrame(runs))[job.score].mean(skipna=False)


def time_peer(job: Job, peer: Peer, runs: list[dict[str, Any]], device: str) -> dict[str, Any]:
    cores, count = measure.cores(), len(runs)
    places: list[int | None] = [*cores[:count]] if peer.per_core else [None]
    python = FLAGS.pfl_python if peer.library == "pfl" else sys.executable

    def start(turn: int) -> measure.Timing:
        threads = 1 if peer.per_core else len(cores)
        spec = job.settings | {"runs": runs[turn :: len(places)], "threads": threads, "device": device, **peer.options}
        spec["scaled"] = count < len(job.runs)
        command = [python, "-m", f"benchmarks.peers.{peer.module}", json.dumps(spec)]
        return measure.time_process(command, places[turn], {"OMP_NUM_THREADS": str(threads)})

    with ThreadPoolExecutor(len(places)) as pool:
        timings = list(pool.map(start, range(len(places))))
    slowest = max(timings, key=lambda timing: timing.seconds)
    steady, scale = slowest.said_at["finished"] - slowest.said_at["training"], len(job.runs) / count
    return {
        "library": peer.library,
        "setup": peer.setup,
        "runs_timed": count,
        "seconds": slowest.seconds + (scale - 1) * steady,
        "steady_seconds": scale * steady,
        "peak_bytes": sum(timing.peak_bytes for timing in timings),
        "score": np.mean([score for timing in timings for score in json.loads(timing.stdout.splitlines()[-1])]),
    }


def main() -> None:
    jax.config.update("jax_platforms", "cpu")  # this process must leave a GPU's memory to those that it times
    if unknown := [name for name in FLAGS.jobs if name not in JOBS]:
        raise InputError(f"--jobs: {unknown[0]} is unknown; use {', '.join(JOBS)}.")
    if "fl_ideal" in FLAGS.jobs and not Path(FLAGS.pfl_python).exists():
        raise InputError(f"--pfl_python={FLAGS.pfl_python}: no such file. `make benchmark` creates it.")
    if {"crews_encoder", "crews", "masks"} & set(FLAGS.jobs) and not FLAGS.views:
        raise InputError("--views is needed for the jobs crews_encoder, crews and masks: name a CREWS training file.")
    out = new_folder(FLAGS.out, "benchmark")
    device, peak = measure.device_and_matmul_peak()
    files.write_json(
        out / "manifest.json", {"flags": sys.argv[1:], **environment(), "device": device, "matmul_peak": peak}, indent=1
    )
    rows, apart = [], []
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(FLAGS.mnist, FLAGS.cifar10, FLAGS.views, Path(scratch), FLAGS.repeat_seeds)
        for name in FLAGS.jobs:
            job = JOBS[name](inputs)
            mine = time_ours(job, Path(scratch, name))
            chosen = [peer for peer in job.peers if any(words in peer.setup for words in FLAGS.setup)]
            for peer in [None, *(peer for peer in chosen if device == "cpu" or not peer.per_core)]:
                runs = share_of_runs(job, peer) if peer else job.runs
                row = time_peer(job, peer, runs, device) if peer else mine
                print(f"{name}, {row['library']} {row['setup']}: {row['seconds']:.1f} s", file=sys.stderr)
                rows.append({"job": job.title, "runs": len(job.runs), "flops": job.flops, **row})
                files.write_csv(out / "timings.csv", pd.DataFrame(rows))
                if not abs(row["score"] - our_score(job, Path(scratch, name), runs)) <= job.tolerance:
                    apart.append(f"{name}: {row['library']} {row['setup']}")
    terminal.print_table(tables.write(pd.DataFrame(rows), peak, out))
    print(f"Matrix product peak: {peak / 1e9:.0f} GFLOP/s. Tables and plot: {out}")
    if apart:
        sys.exit(f"error: these scores differ from ours, so their times are not comparable: {'; '.join(apart)}")


if __name__ == "__main__":
    run_program(main, __doc__)
