"""One measurement of this toolkit, in a process of its own: the task as JSON in, its figures as JSON out."""

import collections
import dataclasses
import json
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.accelerator.workloads import WORKLOADS, Sources
from benchmarks.peers.steady import seconds_a_round
from sweep_jax.engine import compiler, devices
from sweep_jax.engine.groups import Group
from sweep_jax.engine.plan import plan_runs
from sweep_jax.engine.segment import stack_configs

_CONTROL_FLOW = re.compile(r"while|cond|call")


def measure(
    job: str, sources: Sources, models: str, reference: bool = False, repeatable: bool = False, **settings: Any
) -> dict[str, Any]:
    """Save the first run's weights before and after a few rounds into `models`, then time and profile more rounds.

    A `reference` is that run alone, as a CPU computes it by default.
    """
    workload, device = WORKLOADS[job](sources), jax.local_devices()[0]
    layout = "serial" if reference else "wide"
    configs = [dataclasses.replace(config, layout=layout, **settings) for config in workload.configs]
    runs = plan_runs(workload.algorithm, configs[:1] if reference else configs)
    group, began = Group(workload.algorithm, runs, compiler.Goals(repeatable=repeatable)), time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        group.fit(devices.default_budget() - group.data_bytes(), [device], len(runs), pool, runs)
    figures = {"runs": group.shape.size, "compile_seconds": time.perf_counter() - began, "device": device.device_kind}
    (start, advance), sums = group.programs(group.shape, device), group.empty_sums(group.shape.size)
    inputs = jax.device_put((stack_configs([run.config for run in runs[: group.shape.size]]), group.source.data))

    def weights_after(rounds: int) -> np.ndarray:
        states = start(*inputs)
        states = advance(*inputs, states, sums, np.int32(0), np.int32(rounds))[0] if rounds else states
        assert workload.algorithm.model
        return np.concatenate([np.ravel(leaf[0]) for leaf in jax.tree.leaves(workload.algorithm.model(states))])

    def seconds_of(rounds: int) -> float:
        states, began = jax.block_until_ready(start(*inputs)), time.perf_counter()
        jax.block_until_ready(advance(*inputs, states, sums, np.int32(0), np.int32(rounds)))
        return time.perf_counter() - began

    trained = weights_after(workload.checked_rounds)
    np.savez(models, before=weights_after(0), after=trained)
    if reference:
        return figures
    rounds = workload.timed_rounds
    return figures | {
        "round_seconds": seconds_a_round(seconds_of, rounds) / group.shape.size,
        "repeats": bool(np.array_equal(trained, weights_after(workload.checked_rounds))),
        "kernels": kernel_shares(lambda: seconds_of(rounds)),
    }


def kernel_shares(work: Callable[[], object], most: int = 10) -> dict[str, float]:
    """The operations that take longest while `work` runs, each with its share of the time of all."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            work()
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    on_device = [plane for plane in profile.planes if plane.name.startswith("/device:")]
    spent: dict[str, float] = collections.defaultdict(float)
    for event in (event for plane in on_device or profile.planes for line in plane.lines for event in line.events):
        if "hlo_op" in dict(event.stats) and not _CONTROL_FLOW.match(event.name):
            spent[event.name[:80]] += event.duration_ns
    total = sum(spent.values())
    return {name: spent[name] / total for name in sorted(spent, key=spent.__getitem__, reverse=True)[:most]}


if __name__ == "__main__":
    task = json.loads(sys.argv[1])
    print(json.dumps(measure(**task | {"sources": Sources(*task["sources"])})))
