"""Train and follow over links with delay and loss, between network namespaces of one Linux machine.

    sudo .venv/bin/python -m experiments.crews.namespaces --out=results/namespaces

It needs Debian's iproute2, vde-switch and vde-wirefilter. A server with only labels and two edges with the simulated
example lab each get a namespace, which reaches no other network. The simulator then replays the measured trace.
"""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from absl import flags

from crews_jax import CREWS, CrewsConfig, load_run
from crews_jax.commands import example_lab
from crews_jax.live import keys
from sweep_jax import InputError, load_results, sweep
from sweep_jax.commands.program import run_program
from sweep_jax.store.folder import new_folder

FLAGS = flags.FLAGS
HOSTS = {"server": "10.77.0.1", "door": "10.77.0.2", "window": "10.77.0.3"}
RECIPE, FOLLOWED_SECONDS = ("--split_seconds=3",), 45
Start = Callable[..., "subprocess.Popen[bytes]"]


@contextlib.contextmanager
def network() -> Iterator[Start]:
    """Yields a function that starts a program on a host. Every frame to or from the server passes a wirefilter."""
    with contextlib.ExitStack() as stack:
        names = {host: f"crews{os.getpid()}-{host}" for host in (*HOSTS, "links")}

        def ip(host: str, command: str) -> None:
            subprocess.run(["ip", "-n", names[host], *command.split()], check=True)

        def start(host: str, *command: str) -> "subprocess.Popen[bytes]":
            inside = ["ip", "netns", "exec", names[host], *command]
            process = stack.enter_context(subprocess.Popen(inside, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL))
            stack.callback(process.terminate)
            return process

        for name in names.values():
            subprocess.run(["ip", "netns", "add", name], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", name])
        for side in ("near", "far"):
            ip("links", f"link add {side} up type bridge")
            ip("links", f"tuntap add tap{side} mode tap")
            ip("links", f"link set tap{side} master {side} up")
        for host, address in HOSTS.items():
            ip("links", f"link add to{host} type veth peer name eth0 netns {names[host]}")
            ip("links", f"link set to{host} master {'near' if host == 'server' else 'far'} up")
            ip(host, f"address add {address}/24 dev eth0")
            ip(host, "link set eth0 up")
        start("links", "vde_switch", "--hub", "--tap", "tapnear", "--sock", switch := str(Path("switch").absolute()))
        time.sleep(1)
        faults = "-d", f"{FLAGS.delay_ms}+{FLAGS.delay_ms // 2}", "-l", str(FLAGS.loss_percent)
        start("links", "wirefilter", "-v", f"{switch}:tap://tapfar", *faults)
        yield start


def system(start: Start, server: list[str], edge: list[str]) -> list["subprocess.Popen[bytes]"]:
    """An edge's flags may hold its {name}."""
    program, started = [sys.executable, "-m"], []
    for host in HOSTS:
        if host == "server":
            command = ["crews_jax.commands.server", f"--host={HOSTS[host]}", f"--window={FLAGS.window}", *server]
        else:
            own = (flag.format(name=host) for flag in edge)
            command = ["crews_jax.commands.edge", f"--server={HOSTS['server']}", f"--receiver={host}", *own]
        started.append(start(host, *program, *command, "--key_file=lab.key"))
    return started


def train(start: Start) -> None:
    listed = pd.read_csv("lab/manifest.csv")
    listed[["recording", "label"]].drop_duplicates().to_csv("labels.csv", index=False)
    server = ["--labels=labels.csv", "--receivers=2", "--preset=motion", f"--rounds={FLAGS.rounds}", "--out=live"]
    if system(start, [*server, *RECIPE], ["--captures=lab/{name}"])[0].wait(1800):
        raise InputError("The server failed.")
    prepare = "crews_jax.commands.prepare", "--manifest=lab/manifest.csv", "--out=lab.npz", *RECIPE
    subprocess.run([sys.executable, "-m", *prepare], check=True, stdout=subprocess.DEVNULL)
    replay = {"condition": "trace", "trace": "live/trace.csv", "window": FLAGS.window, "rounds": FLAGS.rounds}
    sweep(CREWS, [CrewsConfig(dataset="lab.npz", preset="motion", **replay)], out="replayed")
    arrival = pd.read_csv("live/trace.csv", na_values="lost")["arrival_s"]
    print(f"Features: {(arrival <= FLAGS.window).mean():.1%} in time, with a median of {arrival.median():.3f} s.")
    for name in ("live", "replayed"):
        print(f"Accuracy, {name}: {load_results(name)['test_accuracy'].values[0, -1]:.4f}")
    apart = jax.tree.map(lambda a, b: np.abs(a - b).max(), load_run("live").model, load_run("replayed").model)
    print(f"The weights differ by at most {max(jax.tree.leaves(apart)):.1e}.")


def follow(start: Start) -> None:
    """Each edge gets a waving person's packets on its standard input, at their own pace."""
    load_run("live").export("model", "onnx")
    server, *edges = system(
        start, ["--model=model", "--follow", "--idle_seconds=10", "--out=followed"], ["--model=model", "--follow"]
    )
    generator, rows = np.random.default_rng(1), []
    for k, room in enumerate(example_lab.rooms(np.random.default_rng(0)).values()):
        log = example_lab.capture(generator, room, example_lab.PACES["wave"], FOLLOWED_SECONDS)
        rows += [(int(row.split(",")[18]) / 1e6, k, row) for row in log.splitlines(keepends=True)]
    time.sleep(10)
    began = time.monotonic()
    for moment, k, row in sorted(rows):
        time.sleep(max(began + moment - time.monotonic(), 0))
        pipe = edges[k].stdin
        assert pipe
        os.write(pipe.fileno(), row.encode())
    server.wait(60)
    table = pd.read_csv("followed/predictions.csv")
    right, both = (table["prediction"] == "wave").sum(), (table["receivers"] == 2).sum()
    print(f"Followed {FOLLOWED_SECONDS} s: {len(table)} answers, {right} right, {both} from both receivers.")


def main() -> None:
    with contextlib.chdir(new_folder(FLAGS.out, "namespaces")), network() as start:
        example_lab.write_lab(Path("lab"))
        keys.make_key("lab.key")
        train(start)
        follow(start)


if __name__ == "__main__":
    flags.DEFINE_string("out", None, "A new folder.")
    flags.DEFINE_integer("delay_ms", 20, "The delay in each direction, give or take half.", 0, 1000)
    flags.DEFINE_float("loss_percent", 2, "The share of the frames that are lost.", 0, 20)
    flags.DEFINE_float("window", 0.2, "The server's window in seconds.", 0.01, 10)
    flags.DEFINE_integer("rounds", 300, "Rounds of training.", 1)
    run_program(main, __doc__)
