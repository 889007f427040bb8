import json
import os
import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def page(name):
    """A page, or as in "parts.md#Heading" one of its sections."""
    name, _, heading = name.partition("#")
    text = (DOCS / name).read_text()
    return text.split(f"\n## {heading}\n")[1].split("\n## ")[0] if heading else text


def examples(name):
    return "\n".join(re.findall(r"```python\n(.*?)```", page(name), re.DOTALL))


def run_tutorial(name):
    """Run the cells of a tutorial's notebook in the current folder, and return the names that they define."""
    names, path = {}, f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for cell in json.loads(page(f"tutorials/{name}.ipynb"))["cells"]:
        source = "".join(cell["source"])
        if source.startswith("%%bash"):
            subprocess.run(["bash", "-ec", source.removeprefix("%%bash")], env=os.environ | {"PATH": path}, check=True)
        elif cell["cell_type"] == "code":
            exec(source, names)
    return names
