"""The motion recipe and preset beside a forest and an SVM, on two public sets of real WiFi captures.

    python -m experiments.crews.real_captures --intel="CSI-data/Original Data" --esp32=ESP32/datasets/01-tvat-raw

The first is github.com/qiang5love1314/CSI-data-for-human-activity-recognition at 63d39db2a3dc, and the second
github.com/thu4n/ESP32-WiFi-Sensing at 9b39885fab03. The forest and the SVM also get another recipe's samples.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
from absl import flags

from crews_jax import CREWS, CrewsConfig
from crews_jax.data.loading import fold_numbers
from experiments.crews import forest
from experiments.crews.study import percent
from sweep_jax import InputError, grid, sweep
from sweep_jax.commands.program import run_program
from sweep_jax.reports.publication import markdown_table
from sweep_jax.store import files

FLAGS = flags.FLAGS
CLASSES = ("falldown", "jump", "pickup", "running", "sitdown", "squart", "standup", "walking", "wave")
SAME_PERSON = {"hjj": "hhj", "yingying": "zyy", "yun": "liyun"}


def intel(folder: Path) -> Iterator[dict[str, object]]:
    for path in sorted(folder.glob("*/*/*.dat")):
        room, label, user = path.parts[-3], path.parent.name.replace(" ", ""), path.name.partition("_")[0]
        if label in CLASSES:
            name = f"{room} {label} {path.stem}"
            yield {"recording": name, "path": path, "label": label, "user": SAME_PERSON.get(user, user), "room": room}


def esp32(folder: Path) -> Iterator[dict[str, object]]:
    for path in sorted(folder.glob("tvat-*-[1-6].csv")):
        _, label, take = path.stem.split("-")
        yield {"recording": path.stem, "path": path, "label": label, "repetition": take}


# The captures, the flags of crews-prepare for both files and for the other recipe, and what is held out.
SETS: dict[str, tuple[Callable, list[str], list[str], dict[str, str | None]]] = {
    "intel": (intel, [], ["--recipe=amplitude", "--relative"], {"each person": "user", "each room": "room"}),
    "esp32": (esp32, ["--split_seconds=2", "--test_repetitions=4..6"], ["--recipe=ratio"], {"the second day": None}),
}


def prepared(manifest: Path, name: str, *options: str) -> str:
    if not (out := manifest.with_name(f"{manifest.stem}-{name}.npz")).exists():
        command = "crews_jax.commands.prepare", f"--manifest={manifest}", f"--out={out}", "--allow_cut_off", *options
        subprocess.run([sys.executable, "-m", *command], check=True)
    return str(out)


def accuracy(base: CrewsConfig) -> str:
    runs = grid(base, fold=fold_numbers(base) or [None], seed=range(FLAGS.seeds))
    found = sweep(CREWS, runs, out=Path(FLAGS.out, f"{Path(base.dataset).stem}-{base.fold_by}-{base.preset}"))
    return percent(found["test_accuracy"].values[:, -1].reshape(-1, FLAGS.seeds).mean(axis=0))


def main() -> None:
    rows = []
    Path(FLAGS.out).mkdir(parents=True, exist_ok=True)
    for name, (listed, shared, other, splits) in SETS.items():
        if not (captures := list(listed(Path(FLAGS[name].value or "").absolute()))):
            raise InputError(f"--{name} must name the folder of that set's captures.")
        files.write_csv(manifest := Path(FLAGS.out, f"{name}.csv"), pd.DataFrame(captures).assign(receiver="only"))
        datasets = {
            "": prepared(manifest, "motion", *shared),
            ", other recipe": prepared(manifest, "other", *shared, *other),
        }
        for held_out, fold_by in splits.items():
            row = {"set": name, "held out": held_out}
            for preset in ("motion", "paper"):
                row[f"--preset={preset}"] = accuracy(CrewsConfig(dataset=datasets[""], fold_by=fold_by, preset=preset))
            for ending, dataset in datasets.items():
                means = forest.scores(CrewsConfig(dataset=dataset, fold_by=fold_by)).mean()
                row |= {f"{model}{ending}": f"{mean:.1f}" for model, mean in means.items()}
            rows.append(row)
    print(markdown_table(pd.DataFrame(rows)))


if __name__ == "__main__":
    flags.DEFINE_string("intel", None, "The folder Original Data of the first set.")
    flags.DEFINE_string("esp32", None, "The folder 01-tvat-raw of the second.")
    flags.DEFINE_string("out", "results/real-captures", "The folder for the training files and the runs.")
    flags.DEFINE_integer("seeds", 5, "How many seeds.", lower_bound=1)
    run_program(main, __doc__)
