"""The benchmark's table and plot."""

from pathlib import Path

import pandas as pd

from sweep_jax.reports.plots import new_figure
from sweep_jax.reports.publication import markdown_table
from sweep_jax.store import files


def write(timings: pd.DataFrame, matmul_peak: float, out: Path) -> pd.DataFrame:
    """Write speed.md and speed.png, and return the table. The first row of each job is ours."""
    ours = timings.groupby("job", sort=False)[["seconds", "steady_seconds"]].transform("first")
    is_ours, ratio = ~timings["job"].duplicated(), timings["seconds"] / ours["seconds"]
    scaled = timings["runs_timed"] < timings["runs"]

    def text(values: pd.Series, form: str) -> pd.Series:
        return values.map(lambda value: "" if pd.isna(value) else form.format(value))

    table = pd.DataFrame(
        {
            "job": timings["job"].where(is_ours, ""),
            "program": (timings["library"] + ", " + timings["setup"]).where(~is_ours, timings["library"]),
            "runs timed": timings["runs_timed"],
            "total s": text(timings["seconds"], "{:.1f}"),
            "our lead": text(ratio.where(~is_ours), "{:.2f}x"),
            "steady runs/min": text(60 * timings["runs"] / timings["steady_seconds"], "{:.3g}"),
            "of peak": text(timings["flops"].astype(float) / timings["steady_seconds"] / matmul_peak, "{:.0%}"),
            "GiB": text(timings["peak_bytes"] / 2**30, "{:.1f}"),
            "score": text(timings["score"], "{:.4f}"),
        }
    )
    files.write_text(out / "speed.md", markdown_table(table))

    figure, panel = new_figure(size=(9.0, 1.0 + 0.21 * (len(timings) + is_ours.sum())))
    places = timings.index + is_ours.cumsum()
    bars = panel.barh(places, ratio, color=["C0" if mine else "0.7" for mine in is_ours])
    labels = (
        text(ratio, "{:.2f}x") + text(timings["seconds"], " ({:.1f} s") + scaled.map({True: ", scaled)", False: ")"})
    )
    panel.bar_label(bars, labels, fontsize=7, padding=3)
    panel.set_yticks(places, table["program"], fontsize=8)
    for place, title in zip(places[is_ours], timings["job"][is_ours], strict=True):
        panel.text(0.005, place - 0.65, title, fontsize=8, weight="bold", transform=panel.get_yaxis_transform())
    panel.set(xscale="log", xlim=(min(0.5, ratio.min() / 1.5), 2.2 * ratio.max()), ylim=(places.max() + 1, -0.6))
    panel.set_xlabel("time over ours, with start-up and compilation")
    figure.savefig(out / "speed.png")
    return table
