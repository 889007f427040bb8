"""Check, time and profile each form of each job on this machine's accelerator, beside PyTorch.

    python -m benchmarks.accelerator

It needs no data and no network. On a CPU it runs at a tiny size, which shows only that it works.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
from absl import flags

from benchmarks.accelerator import tables
from benchmarks.accelerator.workloads import DIGITS_NOTE, WORKLOADS, Sources, Workload, for_pytorch
from benchmarks.measure import ROOT
from sweep_jax import InputError
from sweep_jax.commands import terminal
from sweep_jax.commands.program import run_program
from sweep_jax.layout import FORMS
from sweep_jax.store import files
from sweep_jax.store.folder import environment, new_folder

FLAGS = flags.FLAGS
flags.DEFINE_list("jobs", list(WORKLOADS), "Which jobs to measure.")
flags.DEFINE_string("mnist", None, "The folder of MNIST's files, in place of the built-in digits.")
flags.DEFINE_string("cifar10", None, "The folder of CIFAR-10's binary files, in place of the built-in digits.")
flags.DEFINE_string("views", None, "A CREWS training file with every view present, in place of the simulator.")
flags.DEFINE_string("torch_python", sys.executable, "The Python that has PyTorch, if that is another.")
flags.DEFINE_float("minutes", 7.5, "The time limit of the whole command.", lower_bound=0)
flags.DEFINE_float("part_seconds", 75, "The time limit of each part.", lower_bound=0)
flags.DEFINE_string("out", None, "The folder of the results. In one of an earlier try, the missing parts are measured.")

_DEVICE = "import jax; device = jax.local_devices()[0]; print(device.platform, device.device_kind)"


class Benchmark:
    """Each part is a process, so that it can be ended at its limit and leaves the device's memory free."""

    def __init__(self, out: Path, sources: Sources, platform: str, setup: dict[str, Any], deadline: float) -> None:
        self.out, self.sources, self.platform, self.setup, self.deadline = out, sources, platform, setup, deadline
        self.record = out / "parts.json"
        self.parts: dict[str, dict[str, Any]] = {}
        if self.record.exists():
            earlier = files.read_json(self.record)
            if earlier["setup"] != setup:
                raise InputError(f"--out={out} holds figures of another device or other data. Name a new folder.")
            self.parts = earlier["parts"]
        (out / "weights").mkdir(exist_ok=True)

    def ours(self, job: str, program: str, **task: Any) -> None:
        paths = {"job": job, "sources": self.sources, "models": str(tables.models_path(self.out, job, program))}
        command = [sys.executable, "-m", "benchmarks.accelerator.ours", json.dumps(task | paths)]
        self._part(job, program, command, task, {"JAX_PLATFORMS": "cpu"} if task.get("reference") else {})

    def pytorch(self, job: str, workload: Workload, vmap: bool) -> None:
        task: dict[str, Any] = for_pytorch(workload, self.out / "data") | {
            "module": workload.peer,
            "vmap": vmap,
            "together": vmap,
        }
        task |= {"device": "cuda" if self.platform == "gpu" else self.platform, "channels_last": not vmap}
        task |= {"timed_rounds": workload.timed_rounds, "runs": task["runs"][: None if vmap else 1]}
        command = [FLAGS.torch_python, "-m", "benchmarks.peers.torch_rounds", json.dumps(task)]
        self._part(job, "PyTorch, vmap" if vmap else "PyTorch, loop", command, {}, {})

    def _part(
        self, job: str, program: str, command: list[str], task: dict[str, Any], variables: dict[str, str]
    ) -> None:
        programs = self.parts.setdefault(job, {})
        if programs.get(program, {}).get("status") != "done":
            limit = min(FLAGS.part_seconds, self.deadline - time.monotonic())
            programs[program] = task | (_run(command, limit, variables) if limit > 0 else {"status": "not reached"})
            print(f"{job}, {program}: {programs[program]['status']}", file=sys.stderr)
        files.write_json(self.record, {"setup": self.setup, "versions": environment()["versions"], "parts": self.parts})
        files.write_text(self.out / "accelerator.md", tables.page(self.parts, self.out, self.setup["note"]))


def _run(command: list[str], limit: float, variables: dict[str, str]) -> dict[str, Any]:
    variables = {**os.environ, "JAX_COMPILATION_CACHE_DIR": "", **variables}
    try:
        done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return {"status": f"stopped after {limit:.0f} s"}
    if done.returncode:
        cause = [line for line in done.stderr.splitlines() if "Error" in line] or [f"exit status {done.returncode}"]
        return {"status": f"failed: {cause[-1][:160]}", "stderr": done.stderr[-4000:]}
    return json.loads(done.stdout.splitlines()[-1]) | {"status": "done"}


def _in_order_of_need(jobs: list[str]) -> Iterator[list[str]]:
    """ResNet-18 compiles for longest, so it takes only the time that the others leave."""
    yield [job for job in jobs if job != "resnet"]
    yield [job for job in jobs if job == "resnet"]


def measure_all(benchmark: Benchmark, workloads: dict[str, Workload]) -> None:
    for jobs in _in_order_of_need(list(workloads)):
        for job in jobs:
            benchmark.ours(job, tables.REFERENCE, reference=True)
            benchmark.ours(job, "--form=lean", form="lean")
            benchmark.pytorch(job, workloads[job], vmap=False)
            benchmark.pytorch(job, workloads[job], vmap=True)
        for job in jobs:
            for form in [form for form in FORMS if form != "lean"]:
                benchmark.ours(job, f"--form={form}", form=form)
        for job in jobs:
            if winner := tables.fastest_form(benchmark.parts[job], job, benchmark.out):
                form = benchmark.parts[job][winner]["form"]
                benchmark.ours(job, f"{winner} --precision=highest", form=form, precision="highest")
                benchmark.ours(job, f"{winner} --repeatable", form=form, repeatable=True)


def main() -> None:
    deadline = time.monotonic() + 60 * FLAGS.minutes
    jax.config.update("jax_platforms", "cpu")  # this process must leave the device's memory to those that it starts
    if unknown := [name for name in FLAGS.jobs if name not in WORKLOADS]:
        raise InputError(f"--jobs: {unknown[0]} is unknown; use {', '.join(WORKLOADS)}.")
    given = {"mnist": FLAGS.mnist, "cifar10": FLAGS.cifar10, "views": FLAGS.views}
    paths = {name: path and str(Path(path).resolve()) for name, path in given.items()}
    if missing := [name for name, path in paths.items() if path and not Path(path).exists()]:
        raise InputError(f"--{missing[0]}={FLAGS[missing[0]].value}: no such file or folder.")
    platform, device = subprocess.check_output([sys.executable, "-c", _DEVICE], text=True).strip().split(" ", 1)
    goes_on = FLAGS.out and Path(FLAGS.out, "parts.json").exists()
    out = (Path(FLAGS.out) if goes_on else new_folder(FLAGS.out, "accelerator")).resolve()
    (out / "data").mkdir(exist_ok=True)

    sources = Sources(str(out / "data"), **paths, tiny=platform == "cpu")
    images = "MNIST and CIFAR-10" if FLAGS.mnist and FLAGS.cifar10 else f"{DIGITS_NOTE}, where no folder was given"
    note = f"{images}; {Path(FLAGS.views).name if FLAGS.views else 'synthetic views'}. Device: {device}"
    note += ", at a tiny size that says nothing of speed." if sources.tiny else "."
    benchmark = Benchmark(out, sources, platform, paths | {"note": note}, deadline)
    measure_all(benchmark, {name: WORKLOADS[name](sources) for name in FLAGS.jobs})

    terminal.print_table(tables.speed_table(benchmark.parts, out))
    print(f"Data: {note}\nTables and profiles: {out / 'accelerator.md'}")
    if any(part["status"].startswith(("not", "stopped")) for job in benchmark.parts.values() for part in job.values()):
        print(f"Some parts ran out of time. To measure them, run the command again with --out={out}")
    if faults := tables.faults(benchmark.parts, out):
        sys.exit(f"error: {'; '.join(faults)}")


if __name__ == "__main__":
    run_program(main, __doc__)
