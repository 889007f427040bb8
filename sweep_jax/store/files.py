"""Writing files so that a reader, or a crash, never finds half of one."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweep_jax.errors import InputError
from sweep_jax.types import Json

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
PARTIAL_PREFIX = ".partial-"


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` once it is whole and on disk."""
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: dict[str, Json], indent: int | None = None) -> None:
    write_text(path, json.dumps({"format_version": FORMAT_VERSION, **content}, indent=indent))


def read_json(path: Path) -> dict[str, Any]:
    """Read a file of `write_json`, refusing a damaged one or a newer format by name."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        version = content["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged or was not written by this toolkit: {error}") from None
    require_known_version(path, version)
    return content


def require_known_version(path: Path | str, version: Any) -> None:
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {version}, and this release reads version {FORMAT_VERSION}. "
            "If a newer release wrote it, upgrade."
        )


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    safe = table.rename(columns=as_text)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(as_text)
    write_text(path, safe.to_csv(index=False, lineterminator="\n"))
