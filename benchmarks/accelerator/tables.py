"""The accelerator benchmark's tables, from whichever of its parts have ended."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sweep_jax.reports.publication import markdown_table

REFERENCE = "the CPU path"
# Of the distance from the CPU's weights, over the distance that training moved them. A wrong gradient gives about 1.
TOLERANCE = {"float32": 0.2, "highest": 0.02}

Parts = Mapping[str, Mapping[str, Mapping[str, Any]]]  # job -> program -> figures


def models_path(out: Path, job: str, program: str) -> Path:
    return out / "weights" / f"{job}-{''.join(filter(str.isalnum, program))}.npz"


def distance(out: Path, job: str, program: str) -> float | None:
    """|theta - theta_cpu| / |theta_cpu - theta(0)| after the checked rounds, if both have been computed."""
    paths = [models_path(out, job, name) for name in (program, REFERENCE)]
    if not all(path.exists() for path in paths):
        return None
    with np.load(paths[0]) as ours, np.load(paths[1]) as cpu:
        return float(np.linalg.norm(ours["after"] - cpu["after"]) / np.linalg.norm(cpu["after"] - cpu["before"]))


def fastest_form(programs: Mapping[str, Mapping[str, Any]], job: str, out: Path) -> str | None:
    """Among the forms as a sweep runs them by default, and not found to be wrong."""
    times = {
        name: figures["round_seconds"]
        for name, figures in programs.items()
        if name == f"--form={figures.get('form')}" and "round_seconds" in figures and _agrees(out, job, name, figures)
    }
    return min(times, key=times.__getitem__, default=None)


def _agrees(out: Path, job: str, program: str, figures: Mapping[str, Any]) -> bool:
    apart = distance(out, job, program)
    return apart is None or apart <= TOLERANCE[figures.get("precision", "float32")]


def faults(parts: Parts, out: Path) -> list[str]:
    """The promises that were found broken."""
    found = []
    for job, programs in parts.items():
        for name, figures in programs.items():
            if "form" in figures and not _agrees(out, job, name, figures):
                found.append(f"{job} with {name} differs from {REFERENCE}")
            if figures.get("repeatable") and figures.get("repeats") is False:
                found.append(f"{job} with {name} did not repeat")
            if figures["status"].startswith("failed") and not name.startswith("PyTorch"):
                found.append(f"{job} with {name} {figures['status']}")
    return found


def speed_table(parts: Parts, out: Path) -> pd.DataFrame:
    def text(value: float | None, form: str) -> str:
        return "" if value is None else form.format(value)

    rows = []
    for job, programs in parts.items():
        winner = fastest_form(programs, job, out)
        best = programs[winner]["round_seconds"] if winner else math.nan
        for name, figures in programs.items():
            seconds = figures.get("round_seconds")
            if name == REFERENCE and figures["status"] == "done":
                continue
            apart = distance(out, job, name)
            rows.append(
                {
                    "job": job,
                    "program": name + (" (fastest)" if name == winner else ""),
                    "runs at once": figures.get("runs", ""),
                    "ms a run and round": text(seconds and 1e3 * seconds, "{:.3g}"),
                    "time over the fastest": text(seconds / best if seconds and winner else None, "{:.2f}x"),
                    "compile s": text(figures.get("compile_seconds"), "{:.0f}"),
                    "from the CPU": "unchecked" if apart is None and "repeats" in figures else text(apart, "{:.1e}"),
                    "repeats": {True: "yes", False: "no", None: ""}[figures.get("repeats")],
                    "status": figures["status"],
                }
            )
    return pd.DataFrame(rows)


def page(parts: Parts, out: Path, note: str) -> str:
    """The table of speeds, and a profile of each job's fastest form."""
    sections = [markdown_table(speed_table(parts, out), note)]
    for job, programs in parts.items():
        if winner := fastest_form(programs, job, out):
            shares = [(name, f"{share:.1%}") for name, share in programs[winner]["kernels"].items()]
            table = markdown_table(pd.DataFrame(shares, columns=["operation", "share of the time"]))
            sections.append(f"The longest operations of {job} with `{winner}`:\n\n{table}")
    return "\n".join(sections)
