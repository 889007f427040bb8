"""Time whole processes from outside, so that start-up and compilation count for everyone."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).resolve().parents[1]


class Timing(NamedTuple):
    began: float  # by the wall clock, to compare with the times of files
    seconds: float
    said_at: dict[str, float]  # when each phase, such as "training", was first named on stderr
    peak_bytes: int  # resident
    stdout: str


def cores() -> list[int]:
    return psutil.Process().cpu_affinity()


def time_process(command: Sequence[str], core: int | None = None, environment: Mapping[str, str] = {}) -> Timing:
    """Run a command with an empty compilation cache, on one core or on all."""
    pinned = [] if core is None else ["taskset", "--cpu-list", str(core)]
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as stdout:
        variables = {**os.environ, "JAX_COMPILATION_CACHE_DIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache, **environment}
        said_at: dict[str, float] = {}
        began, lines, peak = time.time(), [], [0]
        process = subprocess.Popen([*pinned, *command], cwd=ROOT, env=variables, stdout=stdout, stderr=subprocess.PIPE)
        with ThreadPoolExecutor(1) as watcher:
            watcher.submit(_watch_memory, process, peak)
            for line in process.stderr or ():
                lines.append(line.decode(errors="replace"))
                said_at.setdefault(lines[-1].split(":")[0].strip(), time.time() - began)
            status = process.wait()
            seconds = time.time() - began
        if status:
            raise OSError(f"{' '.join(command)[:300]} failed:\n{''.join(lines[-15:])}")
        stdout.seek(0)
        return Timing(began, seconds, said_at, peak[0], stdout.read())


def working_seconds(timing: Timing, out: Path, table: str = "runs.csv") -> float:
    """From the start of one of our commands' last phase to its last result in `out`."""
    started = next(at for phase, at in timing.said_at.items() if phase in ("training", "scoring", "simulating"))
    finished = max(path.stat().st_mtime for path in [*out.glob("runs/*.json")] or [out / table])
    return finished - timing.began - started


def _watch_memory(process: subprocess.Popen, peak: list[int]) -> None:
    """Read the kernel's own high-water mark. That of `wait4` would include this process's memory, from the fork."""
    while process.returncode is None:
        with contextlib.suppress(OSError, IndexError):
            peak[0] = 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        time.sleep(0.05)


def device_and_matmul_peak() -> tuple[str, float]:
    """PyTorch's name for JAX's default device, and the best float32 FLOP/s of a large matrix product there."""
    device, peak = time_process([sys.executable, "-m", "benchmarks.matmul"]).stdout.split()
    return device, float(peak)
