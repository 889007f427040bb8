"""Fig 6: CREWS and three baselines when the network changes between training and test."""

from experiments.crews.study import COMPARED, Study, bars, pivot, run_experiment
from sweep_jax.reports.page import Section
from sweep_jax.reports.plots import new_figure


def experiment(study: Study) -> list[Section]:
    runs = study.train_methods(COMPARED, condition=["arrival_shift", "straggler_reversal"])
    figure, panel = new_figure()
    bars(panel, runs, "condition", "method")
    text = "Means over seeds with 95% intervals."
    return [Section("fig6", "Test accuracy (%)", text, pivot(runs, "method", "condition"), figure)]


if __name__ == "__main__":
    run_experiment("fig6", __doc__, experiment)
