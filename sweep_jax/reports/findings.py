"""What a reader asks first: which setting is best, which settings matter, and where runs diverged."""

import collections
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from sweep_jax.errors import some_of
from sweep_jax.reports import metrics, ranking, summary
from sweep_jax.reports.page import Section
from sweep_jax.reports.summary import Combination
from sweep_jax.store.status import CUT_SHORT, TO_TARGET

MAX_SHOWN_BEHIND = 4
MAX_CONTESTS = 200

Contest = list[tuple[Combination, pd.DataFrame, str]]  # each setting with its runs and verdict


def sections(results: xr.Dataset, metric: str) -> list[Section]:
    table, axes = summary.distinct_runs(results)
    axes = [name for name in axes if name != "fold"]
    found = [Section("overview", "Overview", _overview(table, axes) + _not_whole(results, table))]
    good = pd.concat([runs[summary.finally_covered(runs, metric)] for _, runs in summary.by_setting(table, axes)])
    if axes and len(good):
        found.append(Section("best", "Which is best", *_leaders(results, table, axes, metric)))
        found.append(_effects(good, axes, metric))
    return found


def _overview(table: pd.DataFrame, axes: Sequence[str]) -> str:
    has_diverged = pd.Series(~metrics.is_sound(table), table.index)
    text = f"There {'is 1 run' if len(table) == 1 else f'are {len(table):,} runs'}"
    text += f", over {', '.join(axes)}." if axes else "."
    if not has_diverged.any():
        return f"{text} None diverged."
    text += f" {has_diverged.sum():,} diverged, and no mean includes them."
    counts = [
        (runs.mean(), runs.sum(), len(runs), summary.describe({name: value}))
        for name in axes
        for value, runs in has_diverged.groupby(table[name], sort=False)
        if value != summary.UNUSED and runs.mean() > 1.5 * has_diverged.mean()
    ]
    worst = [f"{lost:,} of the {total:,} with {name}" for _, lost, total, name in sorted(counts, reverse=True)[:3]]
    return f"{text} They include {', and '.join(worst)}." if worst else text


def _not_whole(results: xr.Dataset, table: pd.DataFrame) -> str:
    counts = table["status"].value_counts()
    sentences = [f" {status.capitalize()}: {counts[status]:,}." for status in CUT_SHORT if status in counts]
    if lengths := sorted(set(results["rounds"].values[summary.is_outgrown(results)])):
        only = f"sweep-report --only=rounds={lengths[0]}"
        sentences.append(f" Runs that are also here with more rounds are left out, and {only} shows them.")
    return "".join(sentences)


def _leaders(
    results: xr.Dataset, table: pd.DataFrame, axes: Sequence[str], metric: str
) -> tuple[str, pd.DataFrame | None]:
    """The methods are ranked apart for each combination of the settings that must be held equal."""
    judge = metrics.validation_of(results, metric) or metric
    better = metrics.direction(results, judge) or metrics.direction(results, metric)
    if not better:
        return f"Nothing is ranked, as nothing declares which way {metric} is good. Give sweep-report --better.", None
    held = ranking.held_equal(results, table, axes, judge)
    methods = [name for name in axes if name not in held]
    untuned = ""
    if numbers := [name for name in held if name not in ranking.held_equal(results, table, axes, metrics.VALIDATION)]:
        needs = f"that takes {metric.removeprefix('test_')} on validation data in every run (--validation_fraction)"
        cause = "the target is met on the test data" if metric.endswith(TO_TARGET) else needs
        untuned = f" No value of {' or '.join(numbers)} is chosen, since {cause}."
    if not methods:
        return untuned.strip() or "Nothing is ranked, as the settings differ in their data.", None
    if table.groupby(held or (lambda _: 0)).ngroups > MAX_CONTESTS:
        return (
            f"{some_of(held)} make too many comparisons to list. Narrow them with sweep-report --only.{untuned}",
            None,
        )

    contests = [_contest(runs, methods, judge, better, at) for at, runs in _conditions(table, held)]
    contests = [each for each in contests if any(verdict != ranking.NOT_RANKED for *_, verdict in each)]
    if not contests:
        needs = f"two settings that have {judge} from several seeds (--seed=0..4), none of which diverged"
        return f"Nothing is ranked: telling a lead from chance takes {needs}.{untuned}", None
    text = _outcome(contests, methods, held, judge)
    if any(verdict == ranking.NOT_RANKED for each in contests for *_, verdict in each):
        text += f" A setting with a diverged run, or without {judge}, is not ranked."
    rows = []
    for contest in contests:
        leading = sum(verdict in ranking.LEADING for *_, verdict in contest)
        for setting, runs, verdict in contest[: leading + MAX_SHOWN_BEHIND]:
            rows.append(setting | {"verdict": verdict} | summary.means_of(runs, list(dict.fromkeys([judge, metric]))))
    return text + untuned, summary.readable(summary.as_table(rows))


def _conditions(table: pd.DataFrame, held: Sequence[str]) -> list[summary.Group]:
    """Each combination of the `held` settings, with its runs and those that ignore what they do not share with it."""
    ignores = {name: table[name] == summary.UNUSED for name in held}
    found = []
    for at, _ in summary.by_setting(table, held):
        fits = [ignores[name] | (table[name] == value) for name, value in at.items()]
        found.append((at, table[np.all(fits, axis=0)] if held else table))
    members = [set(runs.index) for _, runs in found]
    return [each for each, own in zip(found, members, strict=True) if not any(own < other for other in members)]


def _contest(table: pd.DataFrame, methods: Sequence[str], judge: str, better: str, at: Combination) -> Contest:
    """The settings that may be best come first, in the order of the grid. The others follow by their means."""
    settings = list(summary.by_setting(table, methods))
    entries = [ranking.entry(runs, judge) for _, runs in settings]
    verdicts = ranking.verdicts(entries, better)
    sign = 1 if better == "lower" else -1
    keys = [
        -np.inf if said in ranking.LEADING else sign * each.mean() for each, said in zip(entries, verdicts, strict=True)
    ]
    return [(at | settings[i][0], settings[i][1], verdicts[i]) for i in np.argsort(keys, kind="stable")]


def _outcome(contests: Sequence[Contest], methods: Sequence[str], held: Sequence[str], judge: str) -> str:
    winners = collections.Counter(
        summary.describe({name: setting[name] for name in methods})
        for (setting, _, verdict), *_ in contests
        if verdict == ranking.BEST
    )
    test = f"a t-test at {ranking.LEVEL:.0%}, paired where runs share seeds or folds"
    if held:
        said = [f"{name} has the best {judge} in {count:,}" for name, count in winners.most_common()]
        if undecided := len(contests) - winners.total():
            said.append(f"in {undecided:,} the lead in {judge} is not resolved")
        count = f"{len(contests):,} comparison{'s' * (len(contests) > 1)}"
        return f"Settings are compared at equal {' and '.join(held)}, by {test}. Of {count}, {'; '.join(said)}."
    verdicts = [verdict for *_, verdict in contests[0] if verdict != ranking.NOT_RANKED]
    if winners:
        return f"Of {len(verdicts):,} settings, {next(iter(winners))} has the best {judge}, and leads each by {test}."
    return (
        f"There is no winner: of {len(verdicts):,} settings, {verdicts.count(ranking.MAY_BE_BEST):,} are not resolved "
        f"from the lead in {judge} by {test}."
    )


def _effects(good: pd.DataFrame, axes: Sequence[str], metric: str) -> Section:
    """For each setting, the lowest and highest mean of `metric` over its values, among the runs that use it.

    The values are not named, as that would choose one without a test.
    """
    means = {name: good[good[name] != summary.UNUSED].groupby(name, sort=False)[metric].mean() for name in axes}
    ends = {name: (each.max() - each.min(), each.min(), each.max()) for name, each in means.items() if len(each) > 1}
    rows = [[name, *map("{:.3g}".format, ends[name])] for name in sorted(ends, key=lambda name: -ends[name][0])]
    table = pd.DataFrame(rows, columns=["setting", "spread", "lowest", "highest"]) if rows else None
    text = f"Each row compares the mean {metric} between the values of one setting, over all the other settings."
    noise = np.sqrt(good.groupby(list(axes), sort=False)[metric].var().mean())
    if np.isfinite(noise):
        text += f" For scale, runs of one setting differ by {noise:.2g} (a standard deviation)."
    text += " Settings that act only together do not show here, and missing or diverged runs can tilt a mean."
    return Section("effects", "Which settings matter", text, table)
