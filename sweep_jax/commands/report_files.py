"""What the flags of sweep-report make of some results."""

import json

import xarray as xr
from absl import flags

from sweep_jax import paper
from sweep_jax.bounds.report import verdict_sections
from sweep_jax.commands import terminal
from sweep_jax.errors import InputError, warn
from sweep_jax.paper import tables
from sweep_jax.reports import metrics, publication, selection, study, summary
from sweep_jax.reports.page import Section, write_results_page
from sweep_jax.reports.selection import one_of
from sweep_jax.store import files
from sweep_jax.store.folder import new_folder
from sweep_jax.store.results import all_warnings
from sweep_jax.store.status import TARGETED, TO_TARGET

FLAGS = flags.FLAGS
MAIN = "main"
_OF_MAIN = ("x", "panel", "best", "one_best", "label", "order", "scale", "columns", "log_x", "log_y", "digits", "math")


def write_report(results: xr.Dataset) -> None:
    conditions = (text.partition("=") for text in FLAGS.only)
    results = selection.keep(results, [(name, values.split(",")) for name, _, values in conditions])
    metric = selection.metric_of(results, FLAGS.metric, [*metrics.curve_names(results), *metrics.to_target(results)])
    if FLAGS.better:
        results = results.assign_attrs(better=json.dumps(json.loads(results.attrs["better"]) | {metric: FLAGS.better}))
    verdicts = verdict_sections(results)
    sections = [*verdicts, *_study(results, TARGETED if metric.endswith(TO_TARGET) else metric)]
    try:
        main = _main_sections(results, metric)
    except InputError as error:  # unless a flag asks for it, it is left out where the sweep is too large for one figure
        if any(FLAGS[name].present for name in _OF_MAIN):
            raise
        main = [Section(MAIN, "Main figure and table", f"There is none yet. {error}")]
    place = [section.name for section in sections].index("final")
    sections[place:place] = main
    out = new_folder(FLAGS.out, "sweep-report")
    files.write_csv(out / "runs.csv", summary.final_table(results))
    files.write_csv(
        out / "summary.csv", summary.summarise(results, [*metrics.curve_names(results), *metrics.to_target(results)])
    )
    publication.write_for_paper(out, sections, results.attrs["note"], all_warnings(results))
    path = write_results_page(out, results, sections)
    terminal.print_summary(results)
    for section in verdicts:
        terminal.print_table(section.table, section.heading)
    warn(*all_warnings(results))
    if main[0].files:
        print(f"For a paper: {', '.join(str(out / name) for name in main[0].files)}")
    print(f"Report: {path}")


def _study(results: xr.Dataset, metric: str) -> list[Section]:
    against = one_of(flag := f"--against={FLAGS.against}", FLAGS.against, ["round", *metrics.curve_names(results)])
    metrics.require_in_every_run(results, flag, against)
    (table, axes), target, compare = summary.distinct_runs(results), FLAGS.target, None
    if target is not None and (not abs(target) < float("inf") or ("accuracy" in metric and not 0 <= target <= 1)):
        raise InputError(f"--target={target}: must be a finite number, and from 0 to 1 for an accuracy.")
    if FLAGS.heat_map is not None:
        flag = f"--heat_map={','.join(FLAGS.heat_map)}"
        if len(FLAGS.heat_map) != 2 or len({one_of(flag, name, axes) for name in FLAGS.heat_map}) != 2:
            raise InputError(f"{flag}: must name two different swept settings.")
    if FLAGS.compare is not None:
        name, _, text = FLAGS.compare.partition("=")
        values = summary.used_values(table[one_of(flag := f"--compare={FLAGS.compare}", name, axes)])
        compare = name, selection.value_in(flag, text, values) if text else values[0]
    return study.sections(results, metric, against, target, FLAGS.heat_map, compare)


def _pairs(flag: str) -> dict[str, str]:
    if bad := [item for item in getattr(FLAGS, flag) if "=" not in item]:
        raise InputError(f"--{flag}={bad[0]}: must be NAME=....")
    return {name.strip(): text for name, _, text in (item.partition("=") for item in getattr(FLAGS, flag))}


def _factor(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return float("nan")  # `compare` refuses it by name


def _default_x(results: xr.Dataset, metric: str) -> str | None:
    """The swept setting with the most values, and numbers before names. Runs that were cut short have only curves."""
    table, axes = summary.distinct_runs(results)
    if summary.is_cut_short(table).any() and not metric.endswith(TO_TARGET) and not FLAGS.best:
        return "round"
    taken = (FLAGS.panel, "fold", *FLAGS.best, *summary.kept_apart(results))
    free = {name: summary.used_values(table[name]) for name in axes if name not in taken}
    return max(free, key=lambda name: (not isinstance(free[name][0], str | bool), len(free[name])), default=None)


def _main_sections(results: xr.Dataset, metric: str) -> list[Section]:
    if FLAGS.one_best and not FLAGS.best:
        raise InputError("--one_best needs --best.")
    found = paper.compare(
        results,
        FLAGS.x or _default_x(results, metric) or (None if metric.endswith(TO_TARGET) else "round"),
        metric,
        panel=FLAGS.panel,
        best=FLAGS.best,
        one_best=FLAGS.one_best,
        labels=_pairs("label"),
        order={name: text.split(",") for name, text in _pairs("order").items()},
        scales={name: _factor(text) for name, text in _pairs("scale").items()},
    )
    figure = paper.plot(found, columns=FLAGS.columns, log_x=FLAGS.log_x, log_y=FLAGS.log_y, math=FLAGS.math)
    written: dict[str, str | bytes] = {
        f"figures/{MAIN}.pdf": publication.figure_bytes(figure, "pdf", found.warnings),
        f"figures/{MAIN}.csv": files.csv_text(found.data.assign(note=found.note)),
    }
    frame, text = None, "Means with 95% intervals."
    if found.is_curve or len(found.labels.values.get(str(found.x), ())) <= tables.MAX_COLUMNS:
        frame, keys = tables.as_frame(found, FLAGS.digits), tables.keys(found, "Star")
        text = " ".join([text, *keys, _why_unmarked(found)]).strip()
        written[f"tables/{MAIN}.tex"] = paper.table(found, digits=FLAGS.digits, math=FLAGS.math)
        written[f"tables/{MAIN}.md"] = publication.markdown_table(frame, found.note, found.warnings, keys)
    heading = " by ".join(found.labels.name(name) for name in (metric, found.x) if name)
    sections = [Section(MAIN, heading, text, frame, figure, files=written)]
    if FLAGS.best:
        keys = [name for name in (found.panel, *found.lines, None if found.is_curve else found.x) if name]
        chosen = summary.readable(found.data[[*keys, *FLAGS.best]].drop_duplicates())
        sections.append(Section("chosen", "Settings chosen on validation data", table=chosen))
    return sections


def _why_unmarked(found: paper.Comparison) -> str:
    if found.leading or not found.lines:
        return ""
    if not found.better:
        return f"Nothing is marked, as nothing declares which way {found.metric} is good. Say it with --better."
    text = "Nothing is marked: a lead takes two methods with several seeds each, none of which diverged."
    if held := " or ".join(found.held_equal):
        text += f" Rows that differ in {held} are not ranked against each other. Use --best, --panel or --only."
    return text
