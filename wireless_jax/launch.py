"""The commands' entry points. An interrupt during the second that their imports take ends in one line."""

import gc
import importlib
import os
import signal
from collections.abc import Callable
from types import FrameType


def _stop(number: int, frame: FrameType | None) -> None:
    """Nothing has been written yet, and an exception raised inside an extension's import can crash it."""
    os.write(2, b"error: Interrupted.\n")
    os._exit(130)


def _command(module: str) -> Callable[[], None]:
    def main() -> None:
        signal.signal(signal.SIGINT, _stop)
        gc.set_threshold(100_000)  # imports and tracing make millions of objects that stay, and walking them is slow
        importlib.import_module(module).main()

    return main


crews_bound = _command("crews_jax.commands.bound")
crews_edge = _command("crews_jax.commands.edge")
crews_export = _command("crews_jax.commands.export")
crews_masks = _command("crews_jax.commands.masks")
crews_predict = _command("crews_jax.commands.predict")
crews_prepare = _command("crews_jax.commands.prepare")
crews_server = _command("crews_jax.commands.server")
crews_sweep = _command("crews_jax.commands.sweep")
fl_bound = _command("fl_jax.commands.bound")
fl_link = _command("fl_jax.commands.link")
fl_sweep = _command("fl_jax.commands.sweep")
sweep_report = _command("sweep_jax.commands.report")
