"""The search that sets each method's default learning rate, which the figures use too.

All methods get the same four rates, and are judged on validation data at a drop rate of 0.5.
"""

from crews_jax.methods import METHODS
from experiments.crews.study import Study, pivot, run_experiment
from sweep_jax.reports.page import Section


def experiment(study: Study) -> list[Section]:
    table = pivot(study.tuning_runs(list(METHODS)), "method", "learning_rate", "validation_accuracy")
    table["chosen"] = table["method"].map(study.tuned_rates(list(METHODS)))
    return [Section("tuning", "Validation accuracy (%) by learning rate", table=table)]


if __name__ == "__main__":
    run_experiment("tuning", __doc__, experiment)
