"""A user's own reader or recipe, as FILE.py:NAME. Files and links carry only its label, and never code to run."""

import ast
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from crews_jax.captures.readers.capture import CaptureError
from sweep_jax import InputError
from sweep_jax.parts import loading


def load(text: str, flag: str) -> Callable[..., Any]:
    if not loading.names_a_file(text) or not callable(found := loading.load(text, flag)):
        raise InputError(f"--{flag}={text}: name a function of your own, as FILE.py:NAME.")
    return found


def label(text: str | None, flag: str) -> str | None:
    """NAME#1a2b3c4d for FILE.py:NAME, by that file's code without its comments. Anything else stays as it is."""
    if text is None or not loading.names_a_file(text):
        return text
    load(text, flag)
    path, _, name = text.rpartition(":")
    code = ast.unparse(ast.parse(Path(path).expanduser().read_bytes()))
    return f"{name}#{hashlib.sha256(code.encode()).hexdigest()[:8]}"


def called(text: str, flag: str, *arguments: object) -> Any:
    """An error in it costs one capture, as in a built-in one."""
    function = load(text, flag)
    try:
        return function(*arguments)
    except CaptureError:
        raise
    except Exception as error:
        raise CaptureError(f"your {flag} failed:\n{loading.users_lines(error, ['crews_jax'])}") from None
