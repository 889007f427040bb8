"""How the benchmark talks to a peer: a job as JSON on the command line, and its scores as JSON on stdout."""

import json
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any


def serve(prepare: Callable[[Any], Callable[[list[dict[str, Any]]], list[float]]]) -> None:
    """`prepare(job)` is start-up. What it returns does the job's runs, and gives a score for each."""
    job = SimpleNamespace(**json.loads(sys.argv[1]))
    if job.scaled:  # what a library does on first use must not be multiplied with the steady time
        prepare(SimpleNamespace(**vars(job) | {"rounds": 1}))(job.runs[:1])
    work = prepare(job)
    print("training: 0%", file=sys.stderr, flush=True)
    scores = work(job.runs)
    print(json.dumps(scores), flush=True)
    print("finished", file=sys.stderr, flush=True)
