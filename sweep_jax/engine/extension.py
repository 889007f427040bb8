"""Going on from the runs of a folder that ended sooner, where that gives the result of an unbroken run."""

import collections
from collections.abc import Container, Mapping, Sequence

from sweep_jax.engine.groups import Group
from sweep_jax.errors import warn
from sweep_jax.store import files, kept
from sweep_jax.store.folder import ResultFolder
from sweep_jax.store.listing import Row, Run
from sweep_jax.store.status import DIVERGED, TARGETED, meets

Relatives = Mapping[str, Sequence[Row]]  # from `joining.of_other_lengths`

_READS_ROUNDS = (
    "their training depends on --rounds, as under --schedule=cosine. With --schedule=constant a run can be extended"
)
_NOT_KEPT = "the shorter runs' last states were not kept or are damaged. --keep_gib sets the room for them"


def longer_runs(runs: Sequence[Run], relatives: Relatives, folder: ResultFolder) -> dict[str, str]:
    """For `ResultFolder.claim`. A new run takes the place of shorter ones, unless the same sweep asks for them too."""
    asked, found = {run.id for run in runs}, {}
    for run in sorted(runs, key=lambda run: run.config.rounds):
        for row in _shorter(run, relatives):
            if row["run_id"] in asked:
                found[row["run_id"]] = ""
            elif row["settings"].get("target_accuracy") == run.config.target_accuracy and not folder.is_finished(
                run.id
            ):
                found[row["run_id"]] = run.id
    return found


def _shorter(run: Run, relatives: Relatives) -> list[Row]:
    return [row for row in relatives.get(run.id, ()) if row["settings"]["rounds"] < run.config.rounds]


def earlier_ends(
    groups: Sequence[Group], relatives: Relatives, folder: ResultFolder, in_flight: Container[str]
) -> dict[str, kept.Kept]:
    """By a run's id, the furthest state that it can go on from. A warning counts the longer runs that have none."""
    found, anew = {}, collections.Counter[str]()
    for group in groups:
        for run in group.runs:
            ended = [row["run_id"] for row in relatives.get(run.id, ()) if folder.is_finished(row["run_id"])]
            usable = [end for run_id in ended if not group.facts.reads_rounds and (end := _end(run, folder, run_id))]
            shorter = [row["run_id"] for row in _shorter(run, relatives) if row["run_id"] in ended]
            if usable:
                found[run.id] = max(usable, key=lambda end: end.round)
            elif run.id not in in_flight and any(folder.record(each)["status"] != DIVERGED for each in shorter):
                anew[_READS_ROUNDS if group.facts.reads_rounds else _NOT_KEPT] += 1
    warn(*(f"Longer runs start again from round 0 ({count:,} of them), as {cause}." for cause, count in anew.items()))
    return found


def _end(run: Run, folder: ResultFolder, run_id: str) -> kept.Kept | None:
    """The kept state of `run_id`, unless `run` would have ended before it."""
    try:
        end = kept.read(path := folder.kept_path(run_id))
    except files.DamagedError:
        return None
    is_past = end.round > run.config.rounds or meets(end.curves.get(TARGETED, []), run.config.target_accuracy).any()
    return None if is_past else kept.Kept(path, end.round, kept.size_of(end))


def drop_outgrown(folder: ResultFolder, relatives: Relatives) -> None:
    """Delete each kept state that a longer run has gone on from and replaced."""
    for run_id in relatives:
        is_kept = folder.kept_path(run_id).exists() and folder.is_finished(run_id)
        if is_kept and (earlier := folder.record(run_id).get("extends")):
            folder.kept_path(earlier).unlink(missing_ok=True)
