"""Fig 4: how replay evens out the receivers' participation, and shortens their absences.

The condition is the training side of straggler reversal.
"""

import numpy as np
import pandas as pd

from experiments.crews.rounds import watch
from experiments.crews.study import Study, percent, run_experiment
from sweep_jax.reports import summary
from sweep_jax.reports.page import Section
from sweep_jax.reports.plots import new_figure

ROUNDS = 500


def experiment(study: Study) -> list[Section]:
    runs = study.load(study.train_methods(["crews"], condition="straggler_reversal"))
    watched = [watch(run.config, run.data, run.model, ROUNDS) for run in runs]
    arrived = np.array([rounds.batch.receivers for rounds in watched])  # (seed, round, receiver)
    replayed = np.array([rounds.replay.replayed for rounds in watched])

    receivers = np.arange(1, study.data.receivers + 1)
    table = pd.DataFrame({"receiver": receivers})
    figure, (left, right) = new_figure(1, 2, size=(4.6, 3.4))
    for offset, (name, seen) in zip(
        (-0.2, 0.2), {"fresh": arrived, "with replay": arrived | replayed}.items(), strict=True
    ):
        share, interval = seen.mean(axis=1), ROUNDS / np.maximum(seen.sum(axis=1), 1)
        for panel, values in ((left, 100 * share), (right, interval)):
            mean, half_width = summary.mean_interval(values)
            panel.bar(receivers + offset, mean, 0.4, yerr=half_width, capsize=2, label=name)
        table[f"rounds {name} (%)"] = list(map(percent, share.T))
        table[f"interval {name}"] = list(map(summary.format_interval, *summary.mean_interval(interval)))
    left.set(xlabel="receiver", ylabel="rounds in which the server sees it (%)")
    right.set(xlabel="receiver", ylabel="mean rounds from one to the next")
    right.legend(frameon=False)
    return [Section("fig4", "Participation", f"Over {ROUNDS} rounds.", table, figure)]


if __name__ == "__main__":
    run_experiment("fig4", __doc__, experiment)
