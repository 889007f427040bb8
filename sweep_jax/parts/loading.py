"""FILE.py:NAME. Only a flag or an argument leads here; nothing that is read from a result folder does."""

import hashlib
import re
import sys
import sysconfig
import traceback
import types
from collections.abc import Collection
from pathlib import Path

from sweep_jax.errors import InputError
from sweep_jax.parts.slots import Label

_IN_A_FILE = re.compile(r"(.+\.py)(?::(.*))?")
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def names_a_file(value: object) -> bool:
    return isinstance(value, str) and not isinstance(value, Label) and bool(_IN_A_FILE.fullmatch(value))


def load(text: str, flag: str) -> object:
    """The object that "FILE.py:NAME" names. The file runs once for each content that it has."""
    found = _IN_A_FILE.fullmatch(text)
    assert found
    path, name, said = Path(found[1]).expanduser(), found[2], f"--{flag}={text}"
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{said}: {path} cannot be read: {error.strerror}.") from None
    module_name = f"part_{hashlib.sha256(bytes(path.resolve()) + source).hexdigest()[:16]}"
    if module_name not in sys.modules:
        _run(source, path.resolve(), module_name, said)
    names = vars(sys.modules[module_name])
    if name not in names:
        own = [each for each, value in names.items() if getattr(value, "__module__", None) == module_name]
        cause = f"{path} has no {name}" if name else "name an object in the file, as FILE.py:NAME"
        raise InputError(f"{said}: {cause}. It defines {', '.join(own) or 'no function or class'}.")
    return names[name]


def _run(source: bytes, path: Path, module_name: str, said: str) -> None:
    module = sys.modules[module_name] = types.ModuleType(module_name)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:  # for the helpers beside it
        sys.path.append(str(path.parent))
    try:
        # Not through the import system, whose byte code misses an edit of equal length within the same second.
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        del sys.modules[module_name]
        raise InputError(f"{said}: the file failed to run.\n{users_lines(error)}") from error


def users_lines(error: BaseException, packages: Collection[str] = ()) -> str:
    """The error with its traceback through the user's own files, and not through libraries or these `packages`."""
    frames = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_code.co_filename.startswith((*_LIBRARIES, "<frozen"))
        and frame.f_globals.get("__name__", "").partition(".")[0] not in ("sweep_jax", *packages)
    ]
    lines = traceback.StackSummary.extract(iter(frames)).format()
    said = "".join(traceback.format_exception_only(error)).partition("\n--------------------\n")[0]  # JAX's footnote
    return "".join([*lines, said]).rstrip()
