"""The one error that is the user's to fix, and the one warning that is theirs to weigh."""

import importlib
import warnings
from collections.abc import Iterable, Sequence
from types import ModuleType


class InputError(ValueError):
    """A setting, file or folder that cannot be used. The message names it and gives the cause.

    Examples:
        >>> from sweep_jax import InputError, load_results
        >>> try:
        ...     load_results("absent")
        ... except InputError as error:
        ...     print(error)
        absent is not the result folder of a sweep: no such folder.
    """


class ResultWarning(UserWarning):
    """Something that was supplied is not used, or a result may not mean what it seems to.

    Examples:
        >>> import warnings
        >>> from sweep_jax import ResultWarning
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("error", ResultWarning)  # a sweep in this block stops at its first warning
    """


def warn(*texts: str) -> None:
    """Say these through Python's `warnings`. A command prints each once, as one line."""
    for text in dict.fromkeys(texts):
        warnings.warn(text, ResultWarning, stacklevel=2)


def some_of(items: Iterable[object], most: int = 8) -> str:
    """A list for a message, such as "a, b and 30 more"."""
    names: Sequence[str] = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def import_extra(module: str, extra: str) -> ModuleType:
    """A library that only one of the package's extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"This needs {module}, of the {extra} extra: run pip install '.[{extra}]' in the project."
        ) from None
