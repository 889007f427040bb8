"""Write a small lab of simulated ESP32 captures, to try the commands on.

  python -m crews_jax.commands.example_lab lab

Two boards log about 20 packets a second at uneven times. A person moves at one of three paces, which changes the
length of one path among the room's fixed ones. The data is synthetic, and says nothing of real accuracy.
"""

from pathlib import Path

import numpy as np

from sweep_jax import InputError
from sweep_jax.commands.program import run_program

PACES = {"still": 0.0, "sway": 0.06, "wave": 0.25}  # the path's speed in m/s
RECEIVERS = ("door", "window")
WAVENUMBERS = 2 * np.pi * (2.437e9 + 312.5e3 * np.fft.fftfreq(64, 1 / 64)) / 3e8


def capture(generator: np.random.Generator, room: np.ndarray, speed: float, seconds: float, start: float = 0) -> str:
    """The text that ESP32-CSI-Tool would log from the time `start`. `room` has the lengths of three fixed paths."""
    time = np.cumsum(generator.gamma(2, 1 / 40, int(30 * seconds)))
    time = time[time < seconds]
    fixed = np.array([1, 0.5, 0.3]) @ np.exp(-1j * room[:, None] * WAVENUMBERS)
    length = generator.uniform(5, 9) + generator.choice([-1, 1]) * generator.uniform(0.8, 1.2) * speed * time
    csi = fixed + 0.25 * np.exp(-1j * length[:, None] * WAVENUMBERS)
    csi *= generator.uniform(20, 40, (len(time), 1)) * np.exp(2j * np.pi * generator.random((len(time), 1)))
    parts = np.stack([csi.imag, csi.real], axis=-1).reshape(len(time), -1)
    rows = np.round(parts + generator.normal(0, 0.7, parts.shape)).astype(int)
    return "".join(
        f"CSI_DATA,AP,02:00:00:00:4f:01,-50,11,1,0,0,1,1,0,0,0,0,-93,0,6,0,{t * 1e6:.0f},0,101,0,0,0,128,"
        f"[{' '.join(map(str, row))} ]\n"
        for t, row in zip(start + time, rows, strict=True)
    )


def rooms(generator: np.random.Generator) -> dict[str, np.ndarray]:
    return dict(zip(RECEIVERS, generator.uniform(3, 40, (len(RECEIVERS), 3)), strict=True))


def write_lab(folder: Path, takes: int = 10, seconds: float = 30.0) -> None:
    """manifest.csv lists `takes` recordings of each pace, and new.csv three more of each."""
    generator = np.random.default_rng(0)
    paths = rooms(generator)
    for receiver in RECEIVERS:
        (folder / receiver).mkdir(parents=True)
    for manifest, numbers in (("manifest.csv", range(takes)), ("new.csv", range(takes, takes + 3))):
        lines = ["recording,receiver,path,label"]
        for label, speed in PACES.items():
            for name in (f"{label}{number + 1}" for number in numbers):
                for receiver, room in paths.items():
                    (folder / receiver / f"{name}.csv").write_text(capture(generator, room, speed, seconds))
                    lines.append(f"{name},{receiver},{receiver}/{name}.csv,{label}")
        (folder / manifest).write_text("\n".join(lines) + "\n")


def main(folders: list[str]) -> None:
    if len(folders) != 1 or Path(folders[0]).exists():
        raise InputError("Name one folder that does not exist yet.")
    write_lab(Path(folders[0]))


if __name__ == "__main__":
    run_program(main, __doc__, takes_arguments=True)
