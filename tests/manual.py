import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def page(name):
    return (DOCS / name).read_text()


def examples(name):
    return "\n".join(re.findall(r"```python\n(.*?)```", page(name), re.DOTALL))
