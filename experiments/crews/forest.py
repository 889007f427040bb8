"""An untuned random forest and SVM on a training file, with the splits of crews-sweep and every view present.

python -m experiments.crews.forest --dataset=lab.npz --fold_by=user
"""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from crews_jax.data.loading import fold_numbers, load
from crews_jax.data.settings import DataSettings
from sweep_jax import grid
from sweep_jax.commands.flags import define_settings
from sweep_jax.commands.program import run_program
from sweep_jax.reports.publication import markdown_table


def summaries(x: np.ndarray) -> np.ndarray:
    """(receiver, sample, time, feature) to (sample, ...): means, deviations, mean steps, and the spectrum in time."""
    spectrum = np.abs(np.fft.rfft(x, axis=2))[:, :, 1:].mean(axis=3)
    found = x.mean(axis=2), x.std(axis=2), np.abs(np.diff(x, axis=2)).mean(axis=2), spectrum
    return np.hstack(list(np.concatenate(found, axis=2)))


def scores(settings: DataSettings) -> pd.DataFrame:
    """The test accuracies in per cent, with a row for each fold."""
    rows = {}
    for fold in grid(settings, fold=fold_numbers(settings) or [None]):
        data = load(fold)
        train, test = ((summaries(np.asarray(side.x)), side.label) for side in (data.train, data.test))
        models = {"forest": RandomForestClassifier(random_state=0), "SVM": make_pipeline(StandardScaler(), SVC())}
        rows[data.held_out + f" ({fold.fold})" * (fold.fold is not None)] = {
            name: 100 * model.fit(*train).score(*test) for name, model in models.items()
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    read_axes = define_settings(DataSettings)

    def main() -> None:
        for settings in grid(DataSettings(), **read_axes()):
            table = scores(settings)
            table.loc["mean"] = table.mean()
            print(markdown_table(table.round(1).reset_index(names="held out")))

    run_program(main, __doc__)
