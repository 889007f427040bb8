"""Finding and reading a public data set's files, gzipped or not."""

import gzip
import zlib
from collections.abc import Sequence
from pathlib import Path

from sweep_jax import InputError

MAX_FILE_BYTES = 2**32


def find_file(folder: Path, subfolders: Sequence[str], names: Sequence[str]) -> Path | None:
    """The first file with one of the names, or that and .gz, in the folder or one of its subfolders."""
    paths = (folder / sub / f"{name}{end}" for sub in ("", *subfolders) for name in names for end in ("", ".gz"))
    return next((path for path in paths if path.is_file()), None)


def read_bytes(path: Path) -> bytes:
    """The file's content. Browsers unpack a download and keep its name, so the first bytes decide, not the suffix."""
    try:
        with path.open("rb") as file:
            packed = file.read(2) == b"\x1f\x8b"
        with gzip.open(path) if packed else path.open("rb") as file:
            pieces, size = [], 0
            while size <= MAX_FILE_BYTES and (piece := file.read(2**26)):
                pieces.append(piece)
                size += len(piece)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged or unreadable ({error}). Fetch it again.") from None
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path} holds more than {MAX_FILE_BYTES // 2**30} GiB, the limit for one such file.")
    return b"".join(pieces)
