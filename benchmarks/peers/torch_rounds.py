"""The seconds of one round of one run in PyTorch, without its set-up and evaluation. Nothing here imports JAX."""

import importlib
import json
import sys
import time
from types import SimpleNamespace

import torch

from benchmarks.peers.steady import seconds_a_round


def main() -> None:
    job = SimpleNamespace(**json.loads(sys.argv[1]), threads=torch.get_num_threads(), eval_every=10**9)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")  # TF32, which JAX uses too
    work = importlib.import_module(f"benchmarks.peers.{job.module}").prepare(job)

    def seconds_of(rounds: int) -> float:
        job.rounds, began = rounds, time.perf_counter()
        work(job.runs)  # reading its scores waits for the device
        return time.perf_counter() - began

    while True:
        try:
            seconds_of(1)
            break
        except torch.OutOfMemoryError:
            if len(job.runs) == 1:
                raise
            job.runs = job.runs[: len(job.runs) // 2]
    seconds = seconds_a_round(seconds_of, job.timed_rounds)
    print(json.dumps({"runs": len(job.runs), "round_seconds": seconds / len(job.runs)}))


if __name__ == "__main__":
    main()
