"""Table 1: CREWS and three baselines under jitter and loss.

Each condition holds in training and at test time.
"""

import pandas as pd

from experiments.crews.study import COMPARED, Study, chosen_settings, lead, percent, pivot, run_experiment
from sweep_jax.reports.page import Section


def experiment(study: Study) -> list[Section]:
    lossless = study.train_tuned(COMPARED, condition=["ideal", "jitter"])
    lossy = study.train_tuned(COMPARED, condition="loss", drop_rate=[0.3, 0.5])
    runs = pd.concat([lossless, lossy.assign(condition="loss " + lossy["drop_rate"].astype(str))])
    table = pivot(runs, "method", "condition")
    paired = lossless.pivot(index=["method", "seed"], columns="condition", values="test_accuracy")
    change = (paired["jitter"] - paired["ideal"]).groupby("method").agg(percent, signed=True)
    table["jitter less ideal"] = table["method"].map(change)
    leads = {name: [lead(own, "crews", other) for other in COMPARED[1:]] for name, own in runs.groupby("condition")}
    return [
        Section("table1", "Test accuracy (%)", "Means over seeds with 95% intervals.", table),
        Section("leads", "The lead of CREWS, paired by seed", table=pd.DataFrame({"over": COMPARED[1:], **leads})),
        chosen_settings(runs, "condition"),
    ]


if __name__ == "__main__":
    run_experiment("table1", __doc__, experiment)
