"""A self-contained HTML page of text, tables and plots. All text is escaped."""

import base64
import html
import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from sweep_jax.reports.plots import add_note
from sweep_jax.store import files
from sweep_jax.store.results import all_warnings

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2024; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2rem; border-bottom: 1px solid #d8dde3 }
.note { background: #fff4d6; border-left: 4px solid #e0a800; padding: .5rem 1rem }
.warning { background: #fde8e6; border-left: 4px solid #c62828; padding: .5rem 1rem }
.table { max-height: 32rem; overflow: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .8rem; text-align: left; white-space: nowrap }
th { position: sticky; top: 0; background: #e9edf1 }
tr:nth-child(even) td { background: #f6f8fa }
img { max-width: 100% }
"""


class Section(NamedTuple):
    """A heading with any of a paragraph, a table and a plot. `name` is the stem of the files made from it."""

    name: str
    heading: str
    text: str = ""
    table: pd.DataFrame | None = None
    figure: Figure | None = None


def write_page(
    folder: Path, title: str, sections: Sequence[Section], note: str = "", warnings: Sequence[str] = ()
) -> Path:
    """Write report.html, and each plot again as plots/NAME.png. `note` labels the data on the page and every plot."""
    body = [f"<h1>{html.escape(title)}</h1>"]
    if note:
        body.append(f'<p class="note">Data: {html.escape(note)}</p>')
    body += [f'<p class="warning">Warning: {html.escape(text)}</p>' for text in warnings]
    for section in sections:
        body.append(f"<h2>{html.escape(section.heading)}</h2>")
        if section.text:
            body.append(f"<p>{html.escape(section.text)}</p>")
        if section.table is not None:
            body.append(f'<div class="table">{section.table.to_html(index=False, border=0, escape=True)}</div>')
        if section.figure is not None:
            add_note(section.figure, note)
            image = _save_png(section.figure, folder / "plots" / f"{section.name}.png")
            body.append(f'<img alt="{html.escape(section.heading)}" src="data:image/png;base64,{image}">')
    head = f'<meta charset="utf-8"><title>{html.escape(title)}</title><style>{_STYLE}</style>'
    path = folder / "report.html"
    files.write_text(
        path, "\n".join([f'<!doctype html>\n<html lang="en"><head>{head}</head><body>', *body, "</body></html>"])
    )
    return path


def write_results_page(folder: Path, results: xr.Dataset, sections: Sequence[Section]) -> Path:
    """`write_page` with the note and the warnings of the results that the sections show."""
    return write_page(folder, results.attrs["command"], sections, results.attrs["note"], all_warnings(results))


def _save_png(figure: Figure, path: Path) -> str:
    """Save the figure, and return it in base64."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    path.parent.mkdir(exist_ok=True)
    files.write_bytes(path, buffer.getvalue())
    return base64.b64encode(buffer.getvalue()).decode()
