"""Score the trained runs of a crews-sweep under every subset of receivers.

  crews-masks --run=results/my-sweep --presence=0.5,0.9:0.9:0.9:0.1:0.1:0.1

It writes masks.csv (each subset), shapley.csv (each receiver), expected.csv (each --presence) and report.html.
"""

import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from crews_jax.commands.one_run import define_overrides, overrides
from crews_jax.config import CrewsConfig
from crews_jax.inference import mask_study, trained
from crews_jax.inference.evaluation import require_views
from sweep_jax import InputError, load_results
from sweep_jax.commands import terminal
from sweep_jax.commands.flags import parse_axis
from sweep_jax.commands.program import run_program
from sweep_jax.engine import devices
from sweep_jax.errors import warn
from sweep_jax.settings import settings_of
from sweep_jax.store import damage, files
from sweep_jax.store.folder import ResultFolder, environment, new_folder
from sweep_jax.store.results import all_warnings

if TYPE_CHECKING:
    import pandas as pd

FLAGS = flags.FLAGS


def define_flags() -> None:
    flags.DEFINE_string("run", None, "The result folder of a crews-sweep.")
    flags.DEFINE_list("run_id", [], "Score only these runs, as runs.csv names them; by default all.")
    define_overrides()
    flags.DEFINE_string(
        "presence", "0.9,0.7,0.5", "Chances of arriving, for expected.csv: one for all receivers, or as in 0.9:0.9:0.1."
    )
    flags.DEFINE_string("subsets", "", "A CSV file of the subsets to score: a column receivers, such as 101100.")
    flags.DEFINE_integer("samples", 2000, "Beyond 12 receivers: about how many subsets to sample.", 1, 100_000)
    flags.DEFINE_integer("seed", 0, "Seed of that sample.", 0)
    flags.DEFINE_bool(
        "confusion", False, "Also write each run's confusion matrix to confusion.csv, and draw it over folds and seeds."
    )
    flags.DEFINE_string("out", None, "A new folder; by default one under results/.")


def finished_ids() -> tuple[list[str], list[str]]:
    """The runs to score, and warnings of those that cannot be."""
    if not FLAGS.run:
        raise InputError("--run is needed: the result folder of a crews-sweep.")
    known = trained.run_ids(FLAGS.run)
    if unknown := [run_id for run_id in FLAGS.run_id if run_id not in known]:
        raise InputError(f"--run_id={unknown[0]}: {FLAGS.run} has no such run. Its runs.csv lists them.")
    wanted = list(dict.fromkeys(FLAGS.run_id or known))
    folder = ResultFolder(FLAGS.run)
    finished = list(filter(folder.is_finished, wanted))
    damaged = {run_id: error for run_id in finished if (error := damage.of_run(folder, run_id))}
    usable = [run_id for run_id in finished if run_id not in damaged and folder.record(run_id)["status"] != "diverged"]
    if not usable:
        no_model = InputError(f"--run={FLAGS.run} has no model to score: its runs diverged or have not finished.")
        raise next(iter(damaged.values()), no_model)
    warnings = [str(error) for error in damaged.values()]
    if left_out := len(wanted) - len(usable):
        warnings.append(f"This left out {left_out} of {len(wanted)} runs, which diverged or have not finished.")
    return usable, warnings


def labels_of(ids: Sequence[str]) -> tuple["pd.DataFrame", list[str], list[str]]:
    """A row for each run with the columns that tell it from the others, the swept settings, and the runs' warnings."""
    from sweep_jax.reports import summary

    results = load_results(FLAGS.run)
    results = results.isel(run=results["run_id"].isin(ids).values).assign_attrs(warnings="")
    table, axes = summary.distinct_runs(results)
    renamed = {"receivers": "receiver_count", "presence": "training_presence"}  # our own columns have these names
    labels = table[[*axes, "seed", "run_id", "note"]].rename(columns=renamed)
    return labels, [renamed.get(name, name) for name in axes], all_warnings(results)


def write_results(
    out: Path,
    runs: Mapping[str, trained.TrainedRun],
    findings: Mapping[str, Future[mask_study.Findings]],
    warnings: Sequence[str],
) -> None:
    """Wait for each run's findings, and write the tables and the report."""
    with terminal.progress_bar() as progress:
        progress("scoring", 0, len(findings))
        # These imports take as long as the compilation, so they are made while it runs.
        import pandas as pd

        from crews_jax.inference.mask_report import sections
        from sweep_jax.reports.page import write_page
        from sweep_jax.reports.summary import UNUSED

        labels, axes, of_runs = labels_of(list(findings))
        found = []
        for run_id in labels["run_id"]:
            found.append(findings[run_id].result())
            progress("scoring", len(found), len(findings))

    tables = []
    for name, by_run in zip(mask_study.Findings._fields, zip(*found, strict=True), strict=True):
        labelled = zip(labels.to_dict("records"), by_run, strict=True)
        tables.append(pd.concat([pd.DataFrame(columns).assign(**run) for run, columns in labelled], ignore_index=True))
        if len(table := tables[-1]):
            files.write_csv(out / f"{name}.csv", table.assign(**table[axes].mask(table[axes] == UNUSED)))
    warn(*(warnings := [*warnings, *of_runs]))
    manifest = {"command": "crews-masks", "flags": sys.argv[1:], "warnings": warnings, **environment()}
    files.write_json(out / "manifest.json", manifest, 1)

    masks, shapley, expected = tables
    report, note = sections(masks, shapley, expected, axes), "; ".join(filter(None, labels["note"].unique()))
    for section in report:
        terminal.print_table(section.table, section.heading)
    if FLAGS.confusion:
        from crews_jax.inference.confusion import confusions

        matrices, figures = confusions([runs[run_id] for run_id in labels["run_id"]], labels)
        files.write_csv(out / "confusion.csv", matrices)
        report += figures
    if note:
        print(f"Data: {note}")
    print(f"Report: {write_page(out, 'crews-masks', report, note, warnings)}")


def score_runs() -> None:
    field = settings_of(CrewsConfig)["presence"]
    presences = list(dict.fromkeys(field.cast(value) for value in parse_axis(field, FLAGS.presence)))
    ids, warnings = finished_ids()
    runs = trained.load_runs(FLAGS.run, ids, **overrides())
    for run in runs:
        require_views(run.data)
    selections = {
        receivers: mask_study.select(receivers, presences, FLAGS.subsets, FLAGS.samples, FLAGS.seed)
        for receivers in {run.data.receivers for run in runs}
    }
    out = new_folder(FLAGS.out, "crews-masks")

    pool = ThreadPoolExecutor(len(devices.workers()))
    try:
        findings = [pool.submit(mask_study.study, run, selections[run.data.receivers]) for run in runs]
        write_results(out, dict(zip(ids, runs, strict=True)), dict(zip(ids, findings, strict=True)), warnings)
    finally:
        pool.shutdown(cancel_futures=True)


def main() -> None:
    define_flags()
    run_program(score_runs, __doc__)


if __name__ == "__main__":
    main()
