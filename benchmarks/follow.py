"""The cost of a window as crews-predict --follow works through an hour of three simulated ESP32 receivers.

python -m benchmarks.follow

One receiver begins 12 s late, and one drops out after 40 minutes. The table has a row for each ten minutes.
"""

import contextlib
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from crews_jax.commands.example_lab import PACES, capture
from sweep_jax.commands.program import run_program
from sweep_jax.reports.publication import markdown_table

UNIX, WINDOWS_IN_ROW = 1_700_000_040, 200
LOGGED = {"door": (0, 3600), "roof": (12, 3600), "window": (0, 2400)}


def command(name: str, *options: str) -> list[str]:
    return [sys.executable, "-m", f"crews_jax.commands.{name}", *options]


def write_captures() -> None:
    generator, training, now = np.random.default_rng(0), [], []
    for name, (start, end) in LOGGED.items():
        room = generator.uniform(3, 40, 3)
        for label, take in ((label, take) for label in PACES for take in range(3)):
            Path(path := f"{name}-{label}{take}.csv").write_text(capture(generator, room, PACES[label], 30))
            training.append((f"{label}{take}", name, path, label))
        takes = (capture(generator, room, PACES["wave"], 12, moment) for moment in range(start, end, 12))
        Path(f"{name}.csv").write_text("".join(takes))  # in one take, the moving path would grow to 900 m
        now.append(("now", name, f"{name}.csv", UNIX + start))
    pd.DataFrame(training, columns=["recording", "receiver", "path", "label"]).to_csv("lab.csv", index=False)
    pd.DataFrame(now, columns=["recording", "receiver", "path", "began_s"]).to_csv("now.csv", index=False)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_captures()
        for step in (
            command("prepare", "--manifest=lab.csv", "--split_seconds=3", "--out=lab.npz"),
            command("sweep", "--dataset=lab.npz", "--preset=motion", "--condition=loss", "--rounds=300", "--out=run"),
        ):
            subprocess.run(step, check=True, capture_output=True)
        following = command("predict", "--run=run", "--manifest=now.csv", "--follow", "--idle_seconds=1")
        with subprocess.Popen(following, stdout=subprocess.PIPE, text=True) as process:
            rows = []
            for line in process.stdout or ():
                memory = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                _, answer, *_, heard = line.split()
                rows.append(
                    (time.perf_counter(), int(memory[1]) / 1024 if memory else np.nan, answer == "wave", int(heard))
                )
    table = pd.DataFrame(rows, columns=["ms a window", "MiB", "right", "receivers"])
    table["ms a window"] = 1000 * table["ms a window"].diff()
    means = table.groupby(10 * (1 + table.index // WINDOWS_IN_ROW)).mean()
    print(markdown_table(means.round(2).reset_index(names="up to minute")))


if __name__ == "__main__":
    run_program(main, __doc__)
