"""A report's figures and tables as files for a paper: PDF, LaTeX and Markdown."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import pandas as pd
from tabulate import tabulate

from sweep_jax.reports.page import Section
from sweep_jax.reports.plots import add_note
from sweep_jax.store import files


def write_for_paper(folder: Path, sections: Sequence[Section], note: str, warnings: Sequence[str] = ()) -> None:
    """Write figures/NAME.pdf, tables/NAME.tex and tables/NAME.md. Each carries the data's `note`.

    The `warnings` stand under a Markdown table, as comments above a LaTeX one, and in a figure's metadata.
    """
    comments = "".join(f"% Warning: {_one_line(text)}\n" for text in warnings)
    paragraphs = "".join(f"\nWarning: {_as_markdown(text)}\n" for text in warnings)
    for name in ("figures", "tables"):
        (folder / name).mkdir(exist_ok=True)
    for section in sections:
        if section.figure is not None:
            add_note(section.figure, note)
            with matplotlib.rc_context({"pdf.fonttype": 42}):  # publishers refuse the default Type 3 fonts
                section.figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"Subject": " ".join(warnings)})
            files.write_bytes(folder / "figures" / f"{section.name}.pdf", pdf.getvalue())
        if section.table is not None:
            files.write_text(folder / "tables" / f"{section.name}.tex", comments + latex_table(section.table, note))
            files.write_text(folder / "tables" / f"{section.name}.md", markdown_table(section.table, note) + paragraphs)


def latex_table(table: pd.DataFrame, note: str = "") -> str:
    """A booktabs tabular, with every cell escaped."""

    def escaped(text: object) -> str:
        # Brackets are braced because one that starts a row would be read as an argument of the line break.
        special = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
        special |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
        return _one_line(text).translate(str.maketrans(special | {sign: f"\\{sign}" for sign in "&%$#_{}"}))

    def row(cells: Sequence[object]) -> str:
        return " & ".join(map(escaped, cells)) + r" \\"

    columns = len(table.columns)
    lines = [rf"\begin{{tabular}}{{{'l' * columns}}}", r"\toprule", row(list(table.columns)), r"\midrule"]
    lines += [*map(row, table.itertuples(index=False)), r"\bottomrule"]
    if note:
        lines.append(rf"\multicolumn{{{columns}}}{{l}}{{\footnotesize Data: {escaped(note)}}} \\")
    return "\n".join([*lines, r"\end{tabular}", ""])


def markdown_table(table: pd.DataFrame, note: str = "") -> str:
    """A pipe table, with every cell escaped."""
    cells = [list(map(_as_markdown, row)) for row in table.itertuples(index=False)]
    text = tabulate(cells, list(map(_as_markdown, table.columns)), "github", disable_numparse=True)
    return f"{text}\n\nData: {_as_markdown(note)}\n" if note else f"{text}\n"


def _as_markdown(text: object) -> str:
    # An underscore between letters is plain text in CommonMark, and every setting's name has one.
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))


def _one_line(text: object) -> str:
    return " ".join(str(text).split())
