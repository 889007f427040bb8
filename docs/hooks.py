"""What MkDocs adds to the pages in this folder: the README, the changelog, the examples, the scripts' results, each
command's help, and formulas as MathML, which a browser shows without a script.
"""

import html
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
BESIDE_SCRIPTS = ("benchmarks/README.md", "experiments/fl/README.md", "experiments/crews/README.md")


def _help(command: str) -> str:
    program = Path(sys.executable).with_name(command)
    text = subprocess.run([program, "--help"], capture_output=True, text=True, check=True).stdout
    return f"## {command}\n\n```text\n{text}```\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    with ThreadPoolExecutor(2) as pool:
        helps = pool.map(_help, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"])
    readme, changelog = ((ROOT / name).read_text().replace("](docs/", "](") for name in ("README.md", "CHANGELOG.md"))
    readme = readme.replace("](CHANGELOG.md", "](changelog.md")
    pages = {
        "index.md": re.sub(r"\[([^\]]+)\]\((LICENSE|CONTRIBUTING\.md|CITATION\.cff)\)", r"\1", readme),
        "changelog.md": changelog,
        "commands.md": "\n".join(["# Commands and flags\n\nThis is what each command's `--help` prints.\n", *helps]),
        **{name: (ROOT / name).read_text().replace("../docs/", "../") for name in BESIDE_SCRIPTS},
        **{f"examples/{path.name}": path.read_text() for path in (ROOT / "examples").glob("*.py")},
    }
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))
    return files


def on_page_markdown(markdown: str, **others: object) -> str:
    markdown = re.sub(r"\]\(\.\./((\.\./)?(examples|benchmarks|experiments)/)", r"](\1", markdown)
    return markdown.replace("](../CHANGELOG.md", "](changelog.md")


def on_page_content(page_html: str, **others: object) -> str:
    def as_mathml(found: re.Match[str]) -> str:
        return convert(html.unescape(found[2]), display="block" if found[1] == "div" else "inline")

    return re.sub(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', as_mathml, page_html, flags=re.DOTALL)
