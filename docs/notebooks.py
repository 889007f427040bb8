"""Write each tutorial's page as a notebook beside it. Its shell commands become cells that run in bash."""

from pathlib import Path

import jupytext
from nbformat import NotebookNode

TUTORIALS = sorted((Path(__file__).parent / "tutorials").glob("*.md"))
_HEADER = "---\njupyter:\n  kernelspec: {name: python3, display_name: Python 3, language: python}\n---\n\n"


def notebook_of(page: Path) -> NotebookNode:
    notebook = jupytext.reads(_HEADER + page.read_text(), "md")
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell{number}"  # random ids would change the file each time
    return notebook


if __name__ == "__main__":
    for page in TUTORIALS:
        jupytext.write(notebook_of(page), page.with_suffix(".ipynb"))
