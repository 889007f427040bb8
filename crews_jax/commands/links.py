"""What the commands of a running system share."""

import contextlib
import datetime
import math
import sys
from pathlib import Path

from absl import flags

from crews_jax.live import keys

FLAGS = flags.FLAGS
_MAX_SECONDS = 1e6


def define_key_flag(more_help: str) -> None:
    shared = "A file with the secret that the server and its edges share; on loopback, by default this account's own."
    flags.DEFINE_string("key_file", None, f"{shared} {more_help}")


def named_key() -> bytes | None:
    return keys.read_key(FLAGS.key_file) if FLAGS.key_file else None


def define_seconds(name: str, default: float, help_text: str) -> None:
    flags.DEFINE_float(name, default, help_text, 0, _MAX_SECONDS)
    flags.register_validator(name, math.isfinite, "It must be a number of seconds.")


def define_follow_flags(help_text: str) -> None:
    flags.DEFINE_bool("follow", False, help_text)
    define_seconds("idle_seconds", 0, "With --follow: end once nothing new has come for this long; 0 for never.")


def log(text: str, copy: Path | None = None) -> None:
    line = f"{datetime.datetime.now():%Y-%m-%d %H:%M:%S} {text}"
    print(f"{line}\n", end="", file=sys.stderr, flush=True)  # in one piece, where edges share a terminal
    if copy:
        with contextlib.suppress(OSError), copy.open("a", encoding="utf-8") as file:  # a full disk must not end a round
            file.write(f"{line}\n")
