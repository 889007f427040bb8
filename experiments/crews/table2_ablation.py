"""Table 2: what replay and alignment each add, beside PlugVFL's dropout.

In the paper's letters the methods are B, B+R, B+F, B+F+R, B+P and B+F+P.
"""

from experiments.crews.study import Study, percent, pivot, run_experiment
from sweep_jax.reports.page import Section

ABLATIONS = ("backbone", "replay", "epa", "crews", "plugvfl", "plugvfl_epa")


def experiment(study: Study) -> list[Section]:
    runs = study.train_methods(ABLATIONS, condition=["straggler_reversal", "loss"], drop_rate=0.5)
    table = pivot(runs, "method", "condition")
    for condition, own in runs.groupby("condition", sort=False):
        paired = own.pivot(index="seed", columns="method", values="test_accuracy")
        leads = [percent(paired[method] - paired["backbone"], signed=True) for method in ABLATIONS[1:]]
        table[f"lead in {condition}"] = ["", *leads]
    text = "Means over seeds with 95% intervals. Loss is at a drop rate of 0.5. A lead is over the backbone, by seed."
    return [Section("table2", "Test accuracy (%)", text, table)]


if __name__ == "__main__":
    run_experiment("table2", __doc__, experiment)
