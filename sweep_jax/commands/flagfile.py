"""`--flagfile`: absl's format, and also flags pasted from a shell, which absl would take for one long value."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from absl import flags

from sweep_jax.errors import InputError, warn

_CURLY_QUOTES = {
    '"': re.compile(r"(?<=[=\s])[\u201c\u201d\u201e\u00ab](.*?)[\u201c\u201d\u00bb](?=\s|$)"),
    "'": re.compile(r"(?<=[=\s])[\u2018\u201a](.*?)[\u2018\u2019](?=\s+(?:--|#|\\)|\s*$)"),
}
_LONG_DASH = re.compile(r"^[\u2013\u2014](?=\w)")  # a word processor's form of two hyphens
_QUOTED_OR_COMMENT = re.compile(r"""(?<=[=\s])(["']).*?\1(?=\s|$)|(?P<comment>\s+#.*)""")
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
        if not (found := list(_read(path))):
            warn(f"--flagfile={path} holds no flag.")
        expanded += expand(found, (*within, path.resolve()))
    return expanded


def _read(path: Path) -> Iterator[str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"--flagfile={path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"--flagfile={path} is not UTF-8 text. Save it as UTF-8.") from None
    for number, line in enumerate(text.splitlines(), 1):
        place, line = f"--flagfile={path}, line {number}", _LONG_DASH.sub("--", line.strip())
        if line.startswith(("#", "//")):
            continue
        for quote, curly in _CURLY_QUOTES.items():
            line = curly.sub(rf"{quote}\1{quote}", line)
        comment = next(filter(None, (found["comment"] for found in _QUOTED_OR_COMMENT.finditer(line))), "")
        flag = None
        for piece in filter(None, _BEFORE_A_FLAG.split(line.removesuffix(comment).removesuffix(" \\").strip())):
            if not (flag := _FLAG.fullmatch(piece)):
                raise InputError(f"{place}: {piece[:60]!r} is not a flag like --name=value.")
            yield flag[1] if flag[3] is None else f"{flag[1]}={flag[3]}"
        if flag and flag[3] and not flag[2] and comment.startswith(" #") and _takes_text(flag[1].lstrip("-")):
            _doubt(place, flag[1], flag[3], comment)


def _takes_text(name: str) -> bool:
    return flags.FLAGS[name].flag_type() == "string" if name in flags.FLAGS else "." not in name


def _doubt(place: str, name: str, value: str, comment: str) -> None:
    """After one space, a # may as well belong to a path or a note, as in "run #2"."""
    advice = f'Write {name}="{value}{comment}" to keep it, or put two spaces before a comment.'
    if comment[2:3].strip():
        raise InputError(f"{place}: {comment.strip()!r} may be a comment or a part of {name}. {advice}")
    warn(f"{place}: {comment.strip()!r} is taken for a comment. {advice}")
