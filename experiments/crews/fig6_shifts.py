"""Fig 6: CREWS and three baselines when the network changes between training and test."""

import pandas as pd

from experiments.crews.study import COMPARED, Study, bars, chosen_settings, lead, pivot, run_experiment
from sweep_jax.reports.page import Section
from sweep_jax.reports.plots import new_figure


def experiment(study: Study) -> list[Section]:
    runs = study.train_tuned(COMPARED, condition=["arrival_shift", "straggler_reversal"])
    figure, panel = new_figure()
    bars(panel, runs, "condition", "method")
    text = "Means over seeds with 95% intervals."
    leads = {name: [lead(own, "crews", other) for other in COMPARED[1:]] for name, own in runs.groupby("condition")}
    return [
        Section("fig6", "Test accuracy (%)", text, pivot(runs, "method", "condition"), figure),
        Section("leads", "The lead of CREWS, paired by seed", table=pd.DataFrame({"over": COMPARED[1:], **leads})),
        chosen_settings(runs, "condition"),
    ]


if __name__ == "__main__":
    run_experiment("fig6", __doc__, experiment)
