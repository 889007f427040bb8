"""Table 2: what replay and alignment each add, beside PlugVFL's dropout.

In the paper's letters the methods are B, B+R, B+F, B+F+R, B+P and B+F+P.
"""

import pandas as pd

from experiments.crews.study import Study, chosen_settings, lead, pivot, run_experiment
from sweep_jax.reports.page import Section

ABLATIONS = ("backbone", "replay", "epa", "crews", "plugvfl", "plugvfl_epa")
CLAIMS = [("replay", "backbone"), ("epa", "backbone"), *(("crews", other) for other in ABLATIONS if other != "crews")]


def experiment(study: Study) -> list[Section]:
    runs = study.train_tuned(ABLATIONS, condition=["straggler_reversal", "loss"], drop_rate=0.5)
    leads = {name: [lead(own, *pair) for pair in CLAIMS] for name, own in runs.groupby("condition", sort=False)}
    text = "Means over seeds with 95% intervals. Loss is at a drop rate of 0.5."
    return [
        Section("table2", "Test accuracy (%)", text, pivot(runs, "method", "condition")),
        Section("leads", "Leads, paired by seed", table=pd.DataFrame({"of": map(" over ".join, CLAIMS), **leads})),
        chosen_settings(runs, "condition"),
    ]


if __name__ == "__main__":
    run_experiment("table2", __doc__, experiment)
