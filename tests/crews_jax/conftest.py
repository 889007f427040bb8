import signal
import sys

import jax
import pytest
from absl import flags


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Call a command in this process, and put back the flags, signal handlers and JAX settings that it sets."""
    monkeypatch.chdir(tmp_path)

    def run(module, *arguments):
        before = set(flags.FLAGS)
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
            patch.setattr(signal, "signal", lambda *_: None)
            patch.setattr(jax.config, "update", lambda *_: None)
            patch.setattr(sys, "argv", ["crews", *map(str, arguments)])
            module.main()
        flags.FLAGS.remove_flag_values([name for name in flags.FLAGS if name not in before])
        return stop.value.code or 0, "".join(capsys.readouterr())

    return run
