"""The search's sampler: expected improvement under a Gaussian process. Optuna's own would need PyTorch."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

MAX_MODELLED_TRIALS = 200  # the fit is cubic in them, so TPE takes over from here
_CANDIDATES = 2000
_NEARBY = 0.1  # half of the candidates lie about this share of each range from the best trial

Distribution = CategoricalDistribution | IntDistribution | FloatDistribution
Distributions = Mapping[str, Distribution]
Columns = Mapping[str, np.ndarray]  # each setting's value in some trials; a choice is given by its index


class Sampler(optuna.samplers.TPESampler):
    """Maximises. The first `random_trials` are random, and the trials of one batch are kept apart."""

    def __init__(self, seed: int, random_trials: int) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            super().__init__(seed=seed, n_startup_trials=random_trials, multivariate=True, constant_liar=True)
        self._generator = np.random.default_rng(seed)
        self._modelled = range(random_trials, MAX_MODELLED_TRIALS + 1)

    def sample_relative(self, study: optuna.Study, trial: FrozenTrial, search_space: dict) -> dict[str, object]:
        others = [other for other in study.get_trials(False) if other.number != trial.number]
        finished = [other for other in others if _standing(other)]
        if not search_space or len(finished) not in self._modelled:
            return super().sample_relative(study, trial, search_space)
        running = [other for other in others if not _standing(other)]
        tried = _features(search_space, _columns(search_space, finished + running))
        scores = np.unique(np.array([_standing(each) for each in finished]), axis=0, return_inverse=True)[1]
        best = _columns(search_space, [finished[scores.argmax()]])
        candidates = {name: self._draw(values, best[name]) for name, values in search_space.items()}
        chosen = _expected_improvement(tried, scores, _features(search_space, candidates)).argmax()
        return {name: values.to_external_repr(float(candidates[name][chosen])) for name, values in search_space.items()}

    def _draw(self, values: Distribution, best: np.ndarray) -> np.ndarray:
        nearby = np.arange(_CANDIDATES) % 2 == 0
        if isinstance(values, CategoricalDistribution):
            stays = nearby & (self._generator.random(_CANDIDATES) > _NEARBY)
            return np.where(stays, best, self._generator.integers(len(values.choices), size=_CANDIDATES))
        around = self._generator.normal(_share(values, best), _NEARBY, _CANDIDATES)
        share = np.where(nearby, around, self._generator.random(_CANDIDATES))
        low, high = values.low, values.high
        drawn = np.clip(low * (high / low) ** share if values.log else low + (high - low) * share, low, high)
        return drawn.round() if isinstance(values, IntDistribution) else drawn


def _standing(trial: FrozenTrial) -> tuple[int, float] | None:
    """How far a trial came, which counts first, and its score there. None if it has no score yet."""
    score = trial.intermediate_values.get(trial.last_step or 0) if trial.value is None else trial.value
    return None if score is None else (trial.last_step or 0, score)


def _columns(space: Distributions, trials: Sequence[FrozenTrial]) -> Columns:
    return {name: np.array([space[name].to_internal_repr(each.params[name]) for each in trials]) for name in space}


def _share(values: IntDistribution | FloatDistribution, numbers: np.ndarray) -> np.ndarray:
    """How far along its range each number is, from 0 to 1."""
    scale = np.log if values.log else np.asarray
    return (scale(numbers) - scale(values.low)) / (scale(values.high) - scale(values.low))


def _features(space: Distributions, columns: Columns) -> np.ndarray:
    """(trial, feature) in the unit cube: a feature for each range, and one for each value of a list."""
    return np.column_stack(
        [
            columns[name][:, None] == np.arange(len(values.choices))
            if isinstance(values, CategoricalDistribution)
            else _share(values, columns[name])
            for name, values in space.items()
        ]
    ).astype(float)


def _expected_improvement(tried: np.ndarray, scores: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """E[max(f(candidate) - best, 0)], (candidate,). Rows of `tried` past the scores are trials still running."""
    # By rank, so that the fall to chance level does not hide the small differences between good trials.
    heights = stats.norm.ppf(stats.rankdata(scores) / (len(scores) + 1))
    smooth = kernels.ConstantKernel(1, (0.3, 10)) * kernels.Matern(np.full(tried.shape[1], 0.5), (0.1, 3), nu=2.5)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a setting with no effect has the longest length scale
        model = GaussianProcessRegressor(smooth + kernels.WhiteKernel(0.01, (1e-4, 0.3)))
        model.fit(tried[: len(scores)], heights)
    # A running trial is believed to score as predicted, which leaves little to gain beside it.
    believed = np.r_[heights, model.predict(tried)[len(scores) :]]
    model = GaussianProcessRegressor(model.kernel_.k1, alpha=model.kernel_.k2.noise_level, optimizer=None)
    mean, deviation = model.fit(tried, believed).predict(candidates, return_std=True)
    lead = (mean - model.predict(tried).max()) / deviation
    gain = deviation * (lead * stats.norm.cdf(lead) + stats.norm.pdf(lead))
    return np.where((candidates[:, None] == tried).all(axis=2).any(axis=1), -1, gain)  # a repeat shows nothing new
