"""What a report may claim: winners, tuned values, means beside diverged runs, and directions."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from crews_jax import CREWS, CrewsConfig
from fl_jax import FL, FLConfig
from sweep_jax import InputError, grid, paper
from sweep_jax.commands import report, terminal
from sweep_jax.commands.search import judged
from sweep_jax.engine.plan import plan_runs
from sweep_jax.paper import tables
from sweep_jax.reports import findings, metrics, ranking, standard, summary
from sweep_jax.reports.comparisons import paired_differences, time_to_target
from sweep_jax.reports.figures import heat_maps
from sweep_jax.search.trials import Trial
from tests.sweep_jax.toy import ToyConfig
from tests.sweep_jax.written import of_methods, over_grid, written

BEST, MAYBE, BEHIND, UNRANKED = ranking.BEST, ranking.MAY_BE_BEST, ranking.BEHIND, ranking.NOT_RANKED
NOISE = [0.003, -0.004, 0.001]


def best_section(results, metric="test_accuracy"):
    return findings.sections(results, metric)[1]


def marked(results, *x, **options):
    """The methods that are bold in LaTeX, which must be those with a star in Markdown."""
    comparison = paper.compare(results, *x, **options)
    bold = [line.split(" & ")[0] for line in paper.table(comparison).splitlines() if r"\textbf" in line]
    assert bold == [row[0] for row in tables.as_frame(comparison).to_numpy() if "*" in "".join(row)]
    return bold


@pytest.mark.parametrize(
    ("values", "bold", "winner"),
    [
        ({"a": [0.9], "b": [0.5]}, [], None),
        ({"a": [0.9, 0.8], "b": [0.9, 0.8]}, ["a", "b"], None),
        ({"a": [0.9, 0.9, 0.9], "b": [0.9 + 1e-8] * 3}, ["a", "b"], None),
        ({"a": [0.916, 0.92, 0.924], "b": [0.921, 0.915, 0.921], "c": [0.5, 0.51, 0.52]}, ["a", "b"], None),
        ({"a": [0.71, 0.812, 0.911], "b": [0.7, 0.8, 0.9]}, ["a"], "a"),  # only pairing shows it
        ({"a": [0.71, 0.91], "b": [0.7, 0.9]}, ["a", "b"], None),  # two equal gaps
        ({"a": [0.9, 0.91, 0.92], "b": [0.5]}, ["a", "b"], None),
        ({"a": [0.99, None, None, None, None], "b": [0.8, 0.81, 0.82], "c": [0.5, 0.52, 0.51]}, ["b"], "b"),
        ({"a": [0.99, 0.98, None], "b": [0.8, 0.81, 0.82]}, [], None),
    ],
)
def test_a_winner_needs_evidence_and_the_unresolved_are_marked_alike(values, bold, winner):
    results = of_methods(**values)
    assert marked(results) == marked(results, "round") == bold
    section = best_section(results)
    assert f"method={winner} has the best" in section.text if winner else "has the best" not in section.text
    listed = [] if section.table is None else section.table["method"][section.table["verdict"].isin([BEST, MAYBE])]
    assert list(listed) == bold


@pytest.mark.parametrize(("first_seed", "name"), [(0, "seed"), (10, "seed"), (0, "fold")])
def test_the_verdict_turns_where_the_textbook_test_does(first_seed, name):
    ours, theirs = np.array([0.1, 0.4, 0.2, 0.3]), np.array([0.2, 0.3, 0.1, 0.4]) * 1.5 - 0.125  # equal means
    if first_seed:
        needed = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval().high
    else:  # t(0.975, 3) is 3.182, and four folds test on a third as much as they train on
        needed = 3.182 * np.std(ours - theirs, ddof=1) * np.sqrt(1 / 4 + (name == "fold") / 3)
    rival = pd.Series(theirs, pd.Index(np.arange(4) + first_seed, name=name))
    for share, expected in [(0.99, [MAYBE, MAYBE]), (1.01, [BEST, BEHIND])]:
        leader = pd.Series(ours + share * needed, pd.Index(range(4), name=name))
        assert ranking.verdicts([leader, rival], "higher") == expected
        assert ranking.verdicts([leader, rival], "lower") == expected[::-1]


def test_one_lucky_gap_among_many_is_not_resolved():
    leader, lucky = pd.Series([1.0, 1.0, 1.0]), pd.Series([0.93, 0.9, 0.87])
    assert 0.02 < stats.ttest_rel(leader, lucky).pvalue < 0.05
    assert ranking.verdicts([leader, lucky], "higher") == [BEST, BEHIND]
    assert set(ranking.verdicts([leader, lucky, *[pd.Series([1.1, 0.8, 1.0])] * 3], "higher")) == {MAYBE}


def tuned(method, rate, seed, validation=False):
    test = {"a": 0.6, "b": 0.5}[method] + rate + NOISE[seed] * (1 + rate + (method == "a"))
    return {"test_accuracy": test} | ({"validation_accuracy": test - 2 * rate} if validation else {})


def test_test_data_compares_methods_and_never_tunes_a_number():
    results = over_grid(tuned, method=["a", "b"], rate=[0.1, 0.3], seed=range(3))
    section = best_section(results)
    assert "method=a has the best test_accuracy in 2" in section.text and "No value of rate" in section.text
    assert marked(results) == ["a, rate = 0.1", "a, rate = 0.3"]

    alone = over_grid(tuned, method=["a"], rate=[0.1, 0.3], seed=range(3))
    assert best_section(alone).table is None and "--validation_fraction" in best_section(alone).text
    assert marked(alone) == []


def test_a_number_of_one_method_is_not_tuned_by_a_mark():
    kinds = [("b", None), ("a", 0.1), ("a", 0.3)]
    results = written(
        ({"method": method, "rate": rate, "seed": seed}, tuned(method, rate or 0, seed))
        for method, rate in kinds
        for seed in range(3)
    )
    assert marked(results) == []
    assert best_section(results).table[["rate", "method"]].to_numpy().tolist() == [
        [rate, method] for rate in ("0.1", "0.3") for method in "ab"
    ]


def test_validation_data_tunes_a_number_but_not_a_setting_of_the_data():
    results = over_grid(tuned, method=["a", "b"], rate=[0.1, 0.3], seed=range(3), validation=[True])
    assert "method=a, rate=0.1 has the best validation_accuracy" in best_section(results).text
    of_data = results.assign_attrs(data_settings="method")
    assert "at equal method" in best_section(of_data).text and marked(of_data) == []


def test_a_crowded_figure_names_no_curve_for_its_test_score():
    def named(validation):
        results = over_grid(tuned, method=["a"], rate=np.arange(19) / 100, seed=[0], validation=[validation])
        legend = standard.curves_figure(results, "test_accuracy", "round", "test_accuracy").legends[0]
        return [round(100 * float(text.get_text().split()[0].removeprefix("rate="))) for text in legend.texts]

    assert named(False) == list(range(0, 19, 2)) and named(True) == list(range(10))


def test_a_search_says_whether_its_first_trial_is_resolved():
    def verdicts(*scores):
        trials = [Trial({"rate": at}, np.mean(each), each) for at, each in enumerate(scores)]
        return judged(grid(ToyConfig(), seed=range(len(scores[0]))), trials)[0]

    assert verdicts((0.9,), (0.5,)) == [UNRANKED] * 2
    found = verdicts((0.9, 0.92, 0.91), (0.91, 0.9, 0.91), (0.5, 0.51, 0.5), (0.99, 0.99, np.nan))
    assert found == [MAYBE, MAYBE, BEHIND, UNRANKED]


def test_no_output_has_a_mean_where_most_diverged_and_a_partial_one_says_so(capsys):
    values = {"lucky": [0.987, None, None, None, None], "partial": [0.7, 0.72, 0.74, None, None], "sound": [0.5] * 5}
    results = over_grid(
        lambda method, size, seed: values[method][seed] and {"test_accuracy": values[method][seed]},
        method=values,
        size=[1, 2],
        seed=range(5),
    )
    np.testing.assert_allclose(summary.summarise(results)["test_accuracy"][::2], [np.nan, 0.72, 0.5])
    terminal.print_summary(results)
    sections = standard.standard_sections(results)
    shown = [capsys.readouterr().out, *(each.table.to_string() for each in sections if each.table is not None)]
    assert summary.NO_MEAN in shown[0] and not any("0.987" in text for text in shown)

    (curves,) = (each for each in sections if each.figure)
    assert curves.points()["mean"].max() == pytest.approx(0.72)
    assert curves.figure.legends[0].texts[0].get_text() == "method=partial, size=1 (3 of 5 runs)"
    cells = heat_maps(results, "test_accuracy", "size", "method").axes[0]
    assert cells.images[0].get_array().mask[0].all() and [each.get_text() for each in cells.texts].count("3 of 5") == 2
    differences = paired_differences(results, "test_accuracy", "method", "sound")[::2]
    np.testing.assert_allclose(differences[["pairs", "left_out", "difference"]], [[1, 4, np.nan], [3, 2, 0.22]])

    for x in ("size", "round"):
        comparison = paper.compare(results, x)
        latex, drawn = paper.table(comparison), paper.plot(comparison).axes[0]
        assert "& diverged" in latex and "98.7" not in latex and r"72.0 $\pm$ 5.0$^\dagger$" in latex
        assert drawn.dataLim.y1 < 90 and {each.get_text() for each in drawn.texts} == {"3 of 5"}


def test_a_run_without_the_metric_is_neither_diverged_nor_counted():
    results = of_methods(old=[np.nan] * 3, mixed=[np.nan, 0.8, 0.82], new=[0.5, 0.51, 0.53])
    final = summary.readable(summary.summarise(results))
    assert final["test_accuracy"].tolist() == ["-", "0.81 ± 0.13 (2 of 3 runs)", "0.5133 ± 0.038"]
    assert set(final["diverged"]) == {"0"}
    for x in (None, "round"):
        comparison = paper.compare(results, x)
        assert comparison.data.drop_duplicates("method")["runs"].tolist() == [0, 2, 3]
        assert "old & --" in paper.table(comparison) and "iverged" not in paper.table(comparison)
    assert time_to_target(results, "test_accuracy", 0.7)[["runs", "reached"]].to_numpy().tolist() == [[2, 2], [3, 0]]


def timed(uplink, seed):
    seconds = {"perfect": np.nan, "digital": 30.0}[uplink]
    return {"test_accuracy": 0.9 + NOISE[seed], "seconds": seconds, "downlink_seconds": 0.5}


def test_an_axis_that_runs_do_not_measure_is_refused_with_the_way_on():
    perfect = over_grid(timed, uplink=["perfect"], seed=range(2))
    assert "seconds" not in summary.summarise(perfect)
    with pytest.raises(InputError, match=r"--x=seconds: .* Use one of round, downlink_seconds"):
        paper.compare(perfect, "seconds")
    with pytest.raises(InputError, match="--metric=seconds: these runs do not measure"):
        paper.compare(perfect, metric="seconds")
    mixed = over_grid(timed, uplink=["perfect", "digital"], seed=range(2))
    with pytest.raises(InputError, match=r"2 of the 4 runs .* --only=uplink=digital"):
        paper.compare(mixed, "seconds")
    frame = tables.as_frame(paper.compare(mixed, "seconds", only={"uplink": "digital"}))
    assert frame["Seconds"].tolist() == ["30"]


def test_nothing_is_ranked_or_aimed_at_without_a_direction(command, monkeypatch, tmp_path):
    results = of_methods("my_accuracy", a=[0.9, 0.91, 0.93], b=[0.1, 0.12, 0.11])
    assert marked(results) == [] and marked(results, better="lower") == ["b"]
    assert best_section(results, "my_accuracy").table is None

    monkeypatch.setattr(report, "load_results", lambda *folders, unfinished: results)
    status, said = command(report, "folder", "--target=0.5", "--out=paper")
    assert (status, "--better=higher" in said, (tmp_path / "paper").exists()) == (2, True, False)
    assert command(report, "folder", "--target=0.5", "--better=higher", "--x=round", "--out=paper")[0] == 0
    assert "method=a has the best" in (tmp_path / "paper/report.html").read_text()
    assert "Star: not resolved from the lead" in (tmp_path / "paper/tables/main.md").read_text()


@pytest.mark.parametrize("name", ["fl", "crews"])
def test_every_built_in_metric_has_a_direction(name):
    algorithm, config = {
        "fl": (FL, FLConfig(clients=4, width=8, metrics="errors", fill="combine")),
        "crews": (CREWS, CrewsConfig(condition="deadline", metrics="receivers")),
    }[name]
    (run,) = plan_runs(algorithm, grid(config, rounds=1, validation_fraction=0.2))
    config, data = run.config, run.source.data

    def measured(key):
        state, of_step = algorithm.step(config, data, algorithm.init(config, data, key), key, jax.numpy.int32(0))
        scores = algorithm.evaluate(config, data, state, key)
        return dict.fromkeys([*of_step, *(name for name, value in scores.items() if not value.ndim)], 0)

    curves = {name: np.ones(1) for name in jax.eval_shape(measured, jax.random.key(0))}
    names = [name for name, value in algorithm.finish(config, data, curves).items() if not isinstance(value, str)]
    assert len(names) > 10 and not [name for name in names if not metrics.direction(of_methods(a=[1]), name)]
