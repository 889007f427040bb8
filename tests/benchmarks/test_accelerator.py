import itertools
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.accelerator import tables
from benchmarks.accelerator.hlo import Program
from benchmarks.measure import ROOT
from benchmarks.peers.steady import seconds_a_round


@pytest.mark.usefixtures("quick_compiles")
def test_the_command_saves_at_its_time_limit_goes_on_and_notices_a_wrong_result(tmp_path):
    def run(*flags):
        command = [sys.executable, "-m", "benchmarks.accelerator", "--jobs=mlp", f"--out={tmp_path}", *flags]
        variables = os.environ | {"JAX_PLATFORMS": "cpu"}
        done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
        return done, json.loads((tmp_path / "parts.json").read_text())["parts"]["mlp"]

    done, parts = run("--part_seconds=0.1")
    assert done.returncode == 0 and "run the command again" in done.stdout
    assert {part["status"] for name, part in parts.items() if not name.startswith("PyTorch")} == {"stopped after 0 s"}

    done, parts = run()
    assert done.returncode == 0, done.stderr
    ours = [name for name in parts if name.startswith("--form")]
    assert len(ours) == 5 and all(parts[name]["repeats"] and parts[name]["kernels"] for name in ours)
    assert all(tables.distance(tmp_path, "mlp", name) < 1e-4 for name in ours)
    assert all(words in (tmp_path / "accelerator.md").read_text() for words in ("(fastest)", "longest operations"))

    weights = dict(np.load(path := tables.models_path(tmp_path, "mlp", "--form=lean")))
    np.savez(path, before=weights["before"], after=weights["before"])
    assert tables.faults({"mlp": parts}, tmp_path) == ["mlp with --form=lean differs from the CPU path"]


def test_bytes_are_counted_by_what_a_kernel_touches():
    text = """
%rows (a: f32[100,8], i: s32[]) -> f32[1,8] {
  %a = f32[100,8]{1,0} parameter(0)
  %i = s32[] parameter(1)
  ROOT %row = f32[1,8]{1,0} dynamic-slice(%a, %i, %i), dynamic_slice_sizes={1,8}
}
ENTRY %main (x: f32[100,8], n: s32[]) -> bf16[1,8] {
  %x = f32[100,8]{1,0} parameter(0)
  %n = s32[] parameter(1)
  %taken = f32[1,8]{1,0} fusion(%x, %n), kind=kLoop, calls=%rows
  ROOT %half = bf16[1,8]{1,0} convert(%taken)
}"""
    assert Program(text).traffic("main") == (2, (32 + 4 + 32) + (32 + 16))


def test_a_rounds_time_is_not_lost_in_the_noise_of_the_fixed_cost():
    noise = itertools.cycle([0.1, 0.1, -0.1])
    assert seconds_a_round(lambda rounds: 5 + 0.01 * rounds + next(noise), 2) == pytest.approx(0.01, rel=0.05)
