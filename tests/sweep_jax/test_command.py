import dataclasses
import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest
import xarray as xr

from sweep_jax import InputError, grid, load_results, sweep
from sweep_jax.store import checkpoint
from sweep_jax.store.folder import ResultFolder
from tests.sweep_jax.toy import TOY, ToyConfig

# Long enough to be caught in flight. The step is so small that the last round still remembers the first.
LONG = {"rounds": 100_000, "eval_every": 2_000, "learning_rate": 1e-5, "seed": range(4)}
LONG_FLAGS = ["--rounds=100000", "--eval_every=2000", "--learning_rate=1e-5", "--seed=0..3", "--out=out"]


@pytest.fixture(scope="module")
def uninterrupted():
    return sweep(TOY, grid(ToyConfig(), **LONG))


@pytest.fixture
def start(toy_command, tmp_path):
    """Start the long sweep in the background. Whatever is still running is ended with the test."""
    started = []

    def start(*flags):
        command = [*toy_command, *LONG_FLAGS, *flags]
        started.append(
            subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def in_flight(out):
    try:
        return set(checkpoint.find(ResultFolder(out).in_flight))
    except (FileNotFoundError, InputError):  # the sweep removed a checkpoint while it was being read
        return set()


def wait_for_a_checkpoint(process, out, run_ids):
    while not in_flight(out) & set(run_ids.values):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


def test_no_flags_runs_the_example_into_a_new_folder(toy, tmp_path):
    status, said = toy()
    assert status == 0, said
    assert "--learning_rate=0.1,0.3 --seed=0,1" in said
    (out,) = (tmp_path / "results").iterdir()
    assert f"Report: results/{out.name}/report.html" in said
    assert load_results(out).sizes["run"] == 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--learning_rat=1"], "learning_rate"),
        (["--seed=0,", "1"], "Unexpected argument '1'"),
        (["--width=13"], "--width=13 is impossible"),
        (["--flagfile=missing.flags"], "missing.flags"),
        (["--hosts=2"], "--coordinator"),
    ],
)
def test_a_refusal_names_the_cause_and_writes_nothing(toy, tmp_path, flags, message):
    status, said = toy(*flags)
    assert (status, "Traceback" in said, list(tmp_path.iterdir())) == (2, False, [])
    assert message in said


def test_help_lists_every_setting(toy):
    status, said = toy("--help")
    assert status == 0
    assert "--method=plain\n      The update. One of plain, halved. [static]" in said


def test_the_help_of_a_report_imports_nothing_that_draws():
    command = [sys.executable, "-X", "importtime", "-m", "sweep_jax.commands.report", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--panel" in done.stdout and imported & {"absl", "jinja2", "matplotlib", "pandas"} == {"absl"}


def test_a_dry_run_prints_the_plan_and_writes_nothing(toy, tmp_path):
    (tmp_path / "grid.flags").write_text("# two groups\n--noisy=true,false\n\n--noise=0.1,0.2\n--seed=0..2\n")
    _, said = toy("--flagfile=grid.flags", "--dry_run", "--memory_gib=2")
    assert "12 in the grid, 9 distinct, 9 still to train" in said
    assert "Compile groups: 2" in said
    assert "of a budget of 2.00 GiB" in said
    assert [path.name for path in tmp_path.iterdir()] == ["grid.flags"]


def test_a_sweep_survives_signals_a_full_disk_and_new_devices(start, run_toy, toy_command, tmp_path, uninterrupted):
    out = tmp_path / "out"

    for number, status in [(signal.SIGKILL, -9), (signal.SIGTERM, 130), (signal.SIGINT, 130)]:
        process = start("--checkpoint_seconds=0", "--chunk_size=2")
        if number != signal.SIGKILL:
            while "training" not in process.stderr.readline():
                assert process.poll() is None
        wait_for_a_checkpoint(process, out, uninterrupted["run_id"])
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == status

    no_room = ["sh", "-c", 'ulimit -f 2 && exec "$@"', "sh"]  # a write past the limit fails as on a full disk
    full = subprocess.run([*no_room, *toy_command, *LONG_FLAGS], cwd=tmp_path, capture_output=True, text=True)
    assert (full.returncode, "Traceback" in full.stderr) == (1, False)
    done = run_toy(*LONG_FLAGS, env=os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"})
    assert done.returncode == 0, done.stderr
    xr.testing.assert_allclose(load_results(out), uninterrupted)


@pytest.fixture
def job(start):
    def job(*flags):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            coordinator = f"--coordinator=127.0.0.1:{probe.getsockname()[1]}"
        return [start(coordinator, "--hosts=2", f"--host_id={host}", *flags) for host in range(2)]

    return job


@pytest.mark.parametrize("signalled", [(0, 1), (1,)], ids=["all", "one"])
def test_sigterm_checkpoints_every_host(job, tmp_path, signalled):
    hosts = job("--rounds=10000000", "--eval_every=100000", "--seed=0,1")
    for host in hosts:
        while "training" not in host.stderr.readline():
            assert host.poll() is None
    time.sleep(0.5)  # until the workers have taken their chunks
    for index in signalled:
        hosts[index].send_signal(signal.SIGTERM)
    errors = [host.communicate()[1] for host in hosts]
    assert [host.returncode for host in hosts] == [130, 130], errors
    assert len(in_flight(tmp_path / "out")) == 2


def test_a_torn_entry_of_the_compilation_cache_is_replaced(run_toy, tmp_path):
    variables = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    run_toy("--dry_run", env=os.environ | variables)
    (entry,) = (tmp_path / "cache").glob("jit_advance-*")
    entry.write_bytes(entry.read_bytes()[:100])
    done = run_toy("--dry_run", env=os.environ | variables)
    assert (done.returncode, "Warning" in done.stderr) == (0, False)
    assert entry.stat().st_size > 1000


def test_two_hosts_extend_one_folder_though_one_is_killed(job, tmp_path, uninterrupted):
    sweep(
        dataclasses.replace(TOY, report=lambda *_: None),
        grid(ToyConfig(), **LONG | {"rounds": 3000}),
        out=tmp_path / "out",
    )
    first, second = job("--checkpoint_seconds=0")
    wait_for_a_checkpoint(second, tmp_path / "out", uninterrupted["run_id"][1::2])
    connections = [c for host in (first, second) for c in psutil.Process(host.pid).net_connections()]
    assert {c.laddr.ip.removeprefix("::ffff:") for c in connections} == {"127.0.0.1"}
    for process in (second, first):  # as a scheduler does, once one task of a job has died
        process.kill()
        process.wait()

    hosts = job()
    outputs = [host.communicate() for host in hosts]
    assert [host.returncode for host in hosts] == [0, 0], outputs
    assert ["Report" in stdout for stdout, _ in outputs] == [True, False]
    assert "Runs that went on from shorter ones: 4." in outputs[0][0]
    xr.testing.assert_allclose(load_results(tmp_path / "out"), uninterrupted)


def test_two_hosts_that_were_killed_prune_as_one_does(job, toy, tmp_path):
    flags = ["--search=noise=0.01..10:log", "--prune", "--search_trials=4", "--seed=0,1", "--checkpoint_seconds=0"]
    hosts = job(*flags)
    while len(list((tmp_path / "out/unfinished").glob("r*"))) < 8:
        assert hosts[0].poll() is None, hosts[0].stderr.read()
        time.sleep(0.01)
    for host in hosts:
        host.kill()
        host.wait()
    hosts = job(*flags)
    outputs = [host.communicate() for host in hosts]
    assert [host.returncode for host in hosts] == [0, 0], outputs
    assert toy(*LONG_FLAGS, *flags[:-1], "--out=alone")[0] == 0
    assert (tmp_path / "out/best-trials.csv").read_text() == (tmp_path / "alone/best-trials.csv").read_text()
