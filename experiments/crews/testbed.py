"""Section 6 on one machine: the exported encoders and server as separate processes, with a real deadline.

Features travel over loopback TCP, after a random delay that stands in for the link (--link_delay, --link_spread). The
last receiver is killed half way. The arrival times go to trace.csv, which --condition=trace replays.
"""

import dataclasses
import tempfile
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from crews_jax import TrainedRun
from crews_jax.data.trace import read_trace
from crews_jax.inference.export import server_inputs
from experiments.crews import server_node
from experiments.crews.study import Study, run_experiment
from sweep_jax.reports.page import Section
from sweep_jax.reports.plots import new_figure
from sweep_jax.store import files

ROUNDS, SAMPLES = 80, 32


class Session(NamedTuple):
    arrived: np.ndarray  # (round, receiver)
    correct: np.ndarray  # (round, sample)
    answered: np.ndarray  # (round, sample)
    trace: pd.DataFrame


def deploy(run: TrainedRun, folder: Path, rows: np.ndarray, link_delay: np.ndarray, window: float) -> Session:
    """Classify the test samples `rows` (round, sample), with links of `link_delay` (round, receiver) seconds."""
    data, (rounds, samples) = run.data, rows.shape
    model = run.export(folder / "model")
    for k, views in enumerate(data.test.x):
        in_own_units = (views[rows] * data.deviation + data.mean).astype(np.float32)
        np.savez(folder / f"input_{k + 1}.npz", views=in_own_units, link_delay=link_delay[:, k])
    fuse = jax.jit(jax.export.deserialize(bytearray((model / "server.bin").read_bytes())).call)
    shape = (samples, *files.read_json(model / "model.json")["feature_shape"])
    fuse(*server_inputs({1: np.zeros(shape)}, data.receivers))  # compile before the clock starts

    arrived = np.zeros((rounds, data.receivers), bool)
    correct, answered = np.zeros((2, rounds, samples), bool)
    with server_node.running(folder, data.receivers) as server:
        for t in range(rounds):
            if t == rounds // 2:
                server.processes[data.receivers].kill()
            if features := server.gather(t, window):
                z, present, order = server_inputs({k: z.reshape(shape) for k, z in features.items()}, data.receivers)
                arrived[t] = present[:, 0]
                if data.test.present is not None:
                    present &= data.test.present[:, rows[t]]
                answered[t] = present.any(axis=0)
                correct[t] = answered[t] & (np.argmax(fuse(z, present, order), axis=1) == data.test.label[rows[t]])
    trace = pd.DataFrame(server.trace, columns=["round", "receiver", "arrival_s", "compute_s"])
    everyone = pd.MultiIndex.from_product([range(rounds), range(1, data.receivers + 1)], names=["round", "receiver"])
    return Session(arrived, correct, answered, trace.set_index(["round", "receiver"]).reindex(everyone).reset_index())


def experiment(study: Study) -> list[Section]:
    study = dataclasses.replace(study, seeds=study.seeds[:1])
    (run,) = study.load(study.train_methods(["crews"], condition="deadline"))
    config, generator = run.config, np.random.default_rng(run.config.seed)
    rows = generator.integers(len(run.data.test.label), size=(ROUNDS, SAMPLES))
    link_delay = generator.lognormal(np.log(config.link_delay), config.link_spread, (ROUNDS, run.data.receivers))
    with tempfile.TemporaryDirectory() as folder:
        session = deploy(run, Path(folder), rows, link_delay, config.window)

    (study.out / "testbed").mkdir(exist_ok=True)
    names = (f"trace{'' if count == 1 else count}.csv" for count in range(1, 10_000))
    path = next(path for name in names if not (path := study.out / "testbed" / name).exists())
    files.write_csv(path, session.trace)
    traced = dataclasses.replace(run, data=dataclasses.replace(run.data, trace=read_trace(path, run.data.receivers)))
    halves = {"before the kill": slice(ROUNDS // 2), "after it": slice(ROUNDS // 2, None), "all": slice(None)}
    table = pd.DataFrame(
        {
            "rounds": name,
            "receivers in time": round(session.arrived[half].sum(axis=1).mean(), 2),
            "accuracy (%)": round(100 * session.correct[half].sum() / session.answered[half].sum(), 1),
        }
        for name, half in halves.items()
    )
    replayed = round(100 * traced.evaluate(test_condition="trace")["test_accuracy"], 1)
    table.loc[len(table)] = [f"{path.name} on the whole test set", table.iloc[-1, 1], replayed]

    figure, panel = new_figure(size=(8.0, 3.4))
    for receiver, own in session.trace.groupby("receiver"):
        panel.plot(own["round"], own["arrival_s"], ".", label=f"receiver {receiver}")
    panel.axhline(config.window, color="k", linewidth=1, label="window")
    panel.axvline(ROUNDS // 2 - 0.5, color="k", linestyle=":", label="kill")
    panel.set(xlabel="round", ylabel="arrival (s)", yscale="log")
    figure.legend(loc="outside right upper", fontsize=8, frameon=False)
    return [Section("testbed", "Separate processes over loopback", f"{SAMPLES} samples a round.", table, figure)]


if __name__ == "__main__":
    run_experiment("testbed", __doc__, experiment, seeds=1)
