"""Compile each job for an H100, and count the kernels and bytes of a round. No GPU is needed.

    pip install jax-cuda12-plugin==0.10.2 jax-cuda12-pjrt==0.10.2 nvidia-cuda-nvcc-cu12
    python -m benchmarks.accelerator.traffic

These are counts from the compiled program, and not timings.
"""

import dataclasses
import sys
import tempfile

import jax
import pandas as pd
from absl import flags
from jax.experimental import topologies

from benchmarks.accelerator import workloads
from benchmarks.accelerator.hlo import Program, Traffic
from sweep_jax import InputError
from sweep_jax.commands.program import run_program
from sweep_jax.engine import compiler
from sweep_jax.engine.groups import Group, Shape, runs_per_seed
from sweep_jax.engine.plan import plan_runs
from sweep_jax.layout import FORMS
from sweep_jax.reports.publication import markdown_table

FLAGS = flags.FLAGS
flags.DEFINE_list("jobs", list(workloads.WORKLOADS), "Which jobs to compile.")
flags.DEFINE_multi_enum("form", ["plain", "lean"], list(FORMS), "A form to compile. Repeat the flag for more.")
flags.DEFINE_string("views", None, "A CREWS training file, in place of the simulator.")

# The figures of an H100 SXM, in the fields of XLA's GpuDeviceInfoProto.
_H100 = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "memory_bandwidth": 3_352_320_000_000,
    "device_memory_size": 84_942_979_072,
    "l2_cache_size": 50 * 2**20,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "cuda_compute_capability": "{major: 9 feature_extension: ACCELERATED_FEATURES}",
}
_SIZES = {
    "small": {"runs": 16},
    "cnn": {"runs": 16},
    "mlp": {"runs": 16},
    "crews": {},
    "resnet": {"runs": 1, "clients": 40},
}


def described_h100() -> jax.Device:
    card = " ".join(f"{name}: {value}" for name, value in _H100.items())
    target = f'gpu_device_info {{{card}}} platform_name: "CUDA" dnn_version_info {{major: 9 minor: 10}}'
    try:
        return topologies.get_topology_desc(platform="cuda", target_config=target, topology="1x1x1").devices[0]
    except (NotImplementedError, RuntimeError) as error:
        raise InputError(f"JAX's CUDA plugin is needed, as --help says: {error}") from None


def of_a_round(program: Program, step_turns: int) -> Traffic:
    """The heaviest loop inside a round is that of the local steps, which takes `step_turns` turns."""
    rounds = next(body for body, is_counted in program.loops(program.entry) if not is_counted)
    once = program.traffic(rounds)
    step = max((program.traffic(body) for body, _ in program.loops(rounds)), key=lambda t: t.bytes, default=(0, 0))
    return Traffic(*(whole + (step_turns - 1) * part for whole, part in zip(once, step, strict=True)))


def main() -> None:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)
    device, rows = described_h100(), []
    with tempfile.TemporaryDirectory() as folder:
        for job in FLAGS.jobs:
            workload = workloads.WORKLOADS[job](workloads.Sources(folder, views=FLAGS.views), **_SIZES[job])
            for form in FLAGS.form:
                # Each run has a seed of its own, so that nothing is shared.
                changes = ({"layout": "wide", "form": form, "seed": seed} for seed in range(len(workload.configs)))
                runs = plan_runs(workload.algorithm, [dataclasses.replace(workload.configs[0], **c) for c in changes])
                group = Group(workload.algorithm, runs, compiler.Goals())
                _, segment = group.lower(Shape(len(runs), runs_per_seed(runs)), device)
                _, options = compiler.options_for("gpu", {}, group.goals)
                text = compiler.compile_with(segment, {"xla_gpu_autotune_level": 0}, options).as_text()
                turns = 1 if job == "crews" or (job, form) == ("mlp", "lean") else workload.configs[0].local_steps
                kernels, moved = of_a_round(Program(str(text)), turns)
                print(f"{job}, {form}: {moved / 1e6:,.0f} MB", file=sys.stderr)
                rows.append((workload.title, len(runs), form, f"{kernels:,}", f"{moved / 1e6:,.0f}"))
    print(markdown_table(pd.DataFrame(rows, columns=["job", "runs", "form", "kernels a round", "MB a round"])))


if __name__ == "__main__":
    run_program(main, __doc__)
