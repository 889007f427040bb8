"""Fig 3: the features of the receivers that seldom take part, without and with alignment.

The picture is a t-SNE of the first seed, where the paper uses UMAP. The table measures the features themselves.
"""

import numpy as np
import pandas as pd
from matplotlib import colormaps

from crews_jax import TrainedRun, score_subsets
from experiments.crews.study import Study, encode_test_set, percent, run_experiment
from sweep_jax.reports import summary
from sweep_jax.reports.page import Section
from sweep_jax.reports.plots import new_figure, plain

TITLES = {"replay": "without alignment", "crews": "aligned"}
POINTS = 900


def straggler_features(run: TrainedRun) -> tuple[np.ndarray, np.ndarray]:
    """A seeded sample of the stragglers' z (point, feature), with its labels."""
    z, present = map(np.asarray, encode_test_set(run))
    stragglers = slice(run.data.receivers // 2, None)
    labels = np.broadcast_to(run.data.test.label, present.shape)[stragglers][present[stragglers]]
    chosen = np.random.default_rng(0).permutation(len(labels))[:POINTS]
    return z[stragglers][present[stragglers]][chosen], labels[chosen]


def experiment(study: Study) -> list[Section]:
    from sklearn.manifold import TSNE
    from sklearn.metrics import silhouette_score

    trained = study.train_methods(list(TITLES), condition="straggler_reversal")
    alone = np.eye(study.data.receivers, dtype=bool)[study.data.receivers // 2 :]
    figure, panels = new_figure(1, 2, size=(4.6, 4.0))
    rows = []
    for panel, (method, title) in zip(panels, TITLES.items(), strict=True):
        runs = study.load(trained[trained["method"] == method])
        features = [straggler_features(run) for run in runs]
        z, labels = features[0]
        points = TSNE(perplexity=min(30, len(z) - 1), max_iter=500, random_state=0).fit_transform(z)
        for label, name in enumerate(study.data.class_names):
            colour = f"C{label}" if study.data.classes <= 10 else colormaps["tab20"](label % 20)
            panel.scatter(*points[labels == label].T, s=6, color=colour, label=plain(name))
        panel.set(title=title, xticks=[], yticks=[])
        silhouette = summary.mean_interval([silhouette_score(*pair) for pair in features])
        accuracy = percent([np.nanmean(score_subsets(run, alone).accuracy) for run in runs])
        row = {"features": title, "silhouette by class": summary.format_interval(*map(float, silhouette))}
        rows.append(row | {"accuracy of one straggler (%)": accuracy})
    if study.data.classes <= 20:
        handles, names = panels[0].get_legend_handles_labels()
        figure.legend(handles, names, loc="outside right upper", fontsize=7, frameon=False)
    return [Section("fig3", "The stragglers' features", table=pd.DataFrame(rows), figure=figure)]


if __name__ == "__main__":
    run_experiment("fig3", __doc__, experiment)
