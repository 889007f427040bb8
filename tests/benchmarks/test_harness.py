import json
import sys

import pytest

from benchmarks.peers.harness import serve


@pytest.mark.parametrize(
    ("scaled", "compiles", "warm_up"),
    [
        (False, False, []),
        (True, False, ["1 x 1 rounds"]),
        (False, True, ["1 x 1 rounds"]),
        (True, True, ["1 x 1 rounds"]),
    ],
)
def test_a_peer_starts_up_once_and_only_the_whole_job_is_steady_work(monkeypatch, capsys, scaled, compiles, warm_up):
    def prepare(job):
        print("prepared", file=sys.stderr)

        def work(runs):
            print(f"{len(runs)} x {job.rounds} rounds", file=sys.stderr)
            return [run["seed"] for run in runs]

        return work

    job = {"rounds": 40, "runs": [{"seed": 3}, {"seed": 4}], "scaled": scaled}
    monkeypatch.setattr(sys, "argv", ["peer", json.dumps(job)])
    serve(prepare, compiles)
    stdout, stderr = capsys.readouterr()
    assert stderr.splitlines() == ["prepared", *warm_up, "training: 0%", "2 x 40 rounds", "finished"]
    assert json.loads(stdout) == [3, 4]
