"""Fig 10: the confusion matrix of CREWS, and accuracy when links degrade and receivers change places.

Every model is trained once under the condition deadline. Degraded makes the links of the second half of the places
four times slower. The swaps then also exchange the places of half of the pairs, and of all.
"""

import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from crews_jax import TrainedRun
from crews_jax.methods import networks_of
from experiments.crews.study import Study, bars, encode_test_set, percent, pivot, run_experiment
from sweep_jax.reports.page import Section
from sweep_jax.reports.plots import new_figure, plain

SLOWDOWN = 4.0


def deployments(study: Study) -> dict[str, dict]:
    receivers = study.data.receivers
    links = np.broadcast_to(study.base.link_delay, receivers)
    degraded = {"link_delay": tuple(np.where(np.arange(receivers) < receivers // 2, links, SLOWDOWN * links))}
    swaps = {f"{n} swapped": degraded | {"relocated_pairs": n} for n in (receivers // 4, receivers // 2) if n}
    return {"favourable": {"link_delay": tuple(links)}, "degraded": degraded, **swaps}


def confusion(run: TrainedRun) -> np.ndarray:
    """(true class, predicted class) with all receivers. Each row sums to 1."""
    from sklearn.metrics import confusion_matrix

    z, present = encode_test_set(run)
    logits = networks_of(run.config, run.data).fuse(run.server, z, present, jnp.arange(len(z)))
    answered, classes = np.asarray(present.any(axis=0)), range(run.data.classes)
    predicted = np.argmax(logits, axis=1)
    return confusion_matrix(run.data.test.label[answered], predicted[answered], labels=classes, normalize="true")


def confusion_figure(matrix: np.ndarray, class_names: tuple[str, ...]) -> Figure:
    figure, panel = new_figure(size=(5.4, 4.6))
    figure.colorbar(panel.imshow(100 * matrix, cmap="Blues", vmin=0, vmax=100), label="% of the true class")
    panel.grid(False)
    panel.set(xlabel="predicted", ylabel="true")
    if len(matrix) <= 30:
        names = list(map(plain, class_names))
        panel.set_xticks(range(len(names)), names, rotation=45, ha="right", fontsize=8)
        panel.set_yticks(range(len(names)), names, fontsize=8)
    for (row, column), share in np.ndenumerate(matrix) if len(matrix) <= 10 else ():
        panel.text(column, row, f"{100 * share:.0f}", ha="center", va="center", color="w" if share > 0.5 else "k")
    return figure


def experiment(study: Study) -> list[Section]:
    crews = study.load(study.train_methods(["crews"], condition="deadline"))
    fewsense = study.load(study.train_methods(["fewsense"], condition="deadline", shots=10))
    models = {"crews": (crews, {}), "fewsense": (fewsense, {"shots": 0}), "fewsense 10-shot": (fewsense, {})}
    scores = pd.DataFrame(
        {"method": method, "deployment": name} | run.evaluate(**shots, **changes)
        for method, (runs, shots) in models.items()
        for name, changes in deployments(study).items()
        for run in runs
    )
    figure, panel = new_figure()
    bars(panel, scores, "deployment", "method")
    matrices = np.array([confusion(run) for run in crews])
    recall = pd.DataFrame({"class": study.data.class_names, "recall (%)": map(percent, matrices.diagonal(0, 1, 2).T)})
    matrix = confusion_figure(matrices.mean(axis=0), study.data.class_names)
    return [
        Section("confusion", "CREWS with all receivers", "The mean over seeds.", recall, matrix),
        Section("fig10", "Test accuracy (%)", "Swaps count pairs.", pivot(scores, "method", "deployment"), figure),
    ]


if __name__ == "__main__":
    run_experiment("fig10", __doc__, experiment)
