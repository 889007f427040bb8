"""How the benchmark talks to a peer: a job as JSON on the command line, and its scores as JSON on stdout."""

import json
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any


def serve(prepare: Callable[[Any], Callable[[list[dict[str, Any]]], list[float]]], compiles: bool = False) -> None:
    """`prepare(job)` is start-up. What it returns does the job's runs, and gives a score for each.

    One round counts as start-up too if the peer `compiles` or its steady time will be scaled up, so that the cost of
    first use is not taken for steady work. A peer must therefore read `job.rounds` when it runs, not in `prepare`.
    """
    settings = json.loads(sys.argv[1])
    job = SimpleNamespace(**settings)
    work = prepare(job)
    if compiles or settings.get("compile") or job.scaled:
        job.rounds = 1
        work(job.runs[:1])
        job.rounds = settings.get("rounds")
    print("training: 0%", file=sys.stderr, flush=True)
    scores = work(job.runs)
    print(json.dumps(scores), flush=True)
    print("finished", file=sys.stderr, flush=True)
