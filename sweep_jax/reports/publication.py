"""A report's figures and tables as files for a paper: PDF, LaTeX and Markdown."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from pylatexenc.latexencode import UnicodeToLatexEncoder
from tabulate import tabulate

from sweep_jax.errors import InputError
from sweep_jax.reports.page import Section
from sweep_jax.reports.plots import add_note
from sweep_jax.store import files

# A bracket or a star is braced because one that starts a row would be read as a part of the line break.
_SPECIAL = str.maketrans(
    {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {"\N{MINUS SIGN}": "$-$"}
    | {sign: f"\\{sign}" for sign in "&%$#_{}"}
)
_BEYOND_ASCII = UnicodeToLatexEncoder(non_ascii_only=True, unknown_char_warning=False)


def write_for_paper(folder: Path, sections: Sequence[Section], note: str, warnings: Sequence[str] = ()) -> None:
    """Write figures/NAME.pdf and NAME.csv, and tables/NAME.tex and NAME.md. Each carries the data's `note`.

    The `warnings` stand under a Markdown table, as comments above a LaTeX one, and in a figure's metadata.
    """
    comments = "".join(f"% Warning: {_one_line(text)}\n" for text in warnings)
    for name in ("figures", "tables"):
        (folder / name).mkdir(exist_ok=True)
    for section in [section for section in sections if not section.is_finished]:
        if section.figure is not None:
            add_note(section.figure, note)
            files.write_bytes(folder / "figures" / f"{section.name}.pdf", figure_bytes(section.figure, "pdf", warnings))
        if section.figure is not None and section.points is not None:
            files.write_csv(folder / "figures" / f"{section.name}.csv", section.points().assign(note=note))
        if section.table is not None:
            files.write_text(folder / "tables" / f"{section.name}.tex", comments + latex_table(section.table, note))
            files.write_text(folder / "tables" / f"{section.name}.md", markdown_table(section.table, note, warnings))


def figure_bytes(figure: Figure, kind: str, warnings: Sequence[str] = ()) -> bytes:
    """With embedded TrueType fonts, since publishers refuse Matplotlib's default of Type 3."""
    if kind not in figure.canvas.get_supported_filetypes():
        raise InputError(f"A figure's file cannot end in .{kind}. Use .pdf, .eps, .svg or .png.")
    options: Any = {"metadata": {"Subject": " ".join(warnings)}} if kind == "pdf" else {"dpi": 600}
    with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
        figure.savefig(content := io.BytesIO(), format=kind, **options)
    return content.getvalue()


def as_latex(text: object, math: bool = False) -> str:
    """Text that LaTeX prints as it is. With `math`, what stands between dollar signs is left alone."""
    pieces = re.split(r"(\$[^$]+\$)", _one_line(text)) if math else [_one_line(text)]
    escaped = [_BEYOND_ASCII.unicode_to_latex(piece.translate(_SPECIAL)) for piece in pieces]
    escaped[1::2] = pieces[1::2]
    return "".join(escaped)


def latex_table(table: pd.DataFrame, note: str = "") -> str:
    """A booktabs tabular, with every cell escaped."""

    def row(cells: Sequence[object]) -> str:
        return " & ".join(map(as_latex, cells)) + r" \\"

    columns = len(table.columns)
    lines = [rf"\begin{{tabular}}{{{'l' * columns}}}", r"\toprule", row(list(table.columns)), r"\midrule"]
    lines += [*map(row, table.itertuples(index=False)), r"\bottomrule"]
    if note:
        lines.append(rf"\multicolumn{{{columns}}}{{l}}{{\footnotesize Data: {as_latex(note)}}} \\")
    return "\n".join([*lines, r"\end{tabular}", ""])


def markdown_table(table: pd.DataFrame, note: str = "", warnings: Sequence[str] = ()) -> str:
    """A pipe table, with every cell escaped."""
    cells = [list(map(_as_markdown, row)) for row in table.itertuples(index=False)]
    text = tabulate(cells, list(map(_as_markdown, table.columns)), "github", disable_numparse=True)
    below = [f"Data: {note}"] * bool(note) + [f"Warning: {warning}" for warning in warnings]
    return "\n\n".join([text, *map(_as_markdown, below)]) + "\n"


def _as_markdown(text: object) -> str:
    # An underscore between letters is plain text in CommonMark, and every setting's name has one.
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))


def _one_line(text: object) -> str:
    return " ".join(str(text).split())
