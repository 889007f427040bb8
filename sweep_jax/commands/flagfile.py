"""`--flagfile`: absl's format, and also flags pasted from a shell, which absl would take for one long value."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sweep_jax.errors import InputError

_COMMENT = re.compile(r"^\s*(#|//).*|\s#[^\"']*$")
_BEFORE_A_FLAG = re.compile(r"""\s+(?=--\w)(?=(?:[^"]*"[^"]*")*[^"]*$)""")  # outside double quotes
_FLAG = re.compile(r"""(--?\w[\w.]*)(?:(?:\s*=\s*|\s+)(["']?)(.*)\2)?""")


def expand(arguments: Iterable[str], within: tuple[Path, ...] = ()) -> list[str]:
    """Replace each `--flagfile` by the flags in its file."""
    expanded = []
    arguments = iter(arguments)
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            expanded.append(argument)
            continue
        path = Path(value if equals else next(arguments, "")).expanduser()
        if path.resolve() in within:
            raise InputError(f"--flagfile={path} includes itself.")
        expanded += expand(_read(path), (*within, path.resolve()))
    return expanded


def _read(path: Path) -> Iterator[str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"--flagfile={path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"--flagfile={path} is not UTF-8 text. Save it as UTF-8.") from None
    for number, line in enumerate(text.splitlines(), 1):
        line = _COMMENT.sub("", line).strip().removesuffix(" \\").strip()
        for piece in filter(None, _BEFORE_A_FLAG.split(line)):
            if not (flag := _FLAG.fullmatch(piece)):
                raise InputError(f"--flagfile={path}, line {number}: {piece[:60]!r} is not a flag like --name=value.")
            yield flag[1] if flag[3] is None else f"{flag[1]}={flag[3]}"
