"""A model ready for new captures, from a trained run or from its ONNX export."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import ArrayLike

from crews_jax.captures.norms import Norm
from crews_jax.captures.recipe import OWN_CODE, Recipe
from crews_jax.inference.export import Card, card_of
from crews_jax.inference.trained import TrainedRun
from sweep_jax import InputError
from sweep_jax.errors import import_extra, some_of
from sweep_jax.parts.loading import names_a_file
from sweep_jax.settings import settings_of, validated
from sweep_jax.store import files
from sweep_jax.store.names import likeness, plain_name

if TYPE_CHECKING:
    import onnxruntime
    import pandas as pd

CARD = "model.json"
_SAMPLES_AT_ONCE = 256


@dataclasses.dataclass(frozen=True)
class Predictor:
    card: Card
    encode: Callable[[int, np.ndarray], ArrayLike]  # (a receiver's number from 1, its views) -> z
    fuse: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # (z, present, order) -> logits

    @property
    def receiver_names(self) -> tuple[str, ...]:
        return tuple(self.card["receiver_names"] or map(str, range(1, self.card["receivers"] + 1)))

    def receiver(self, name: str) -> int | None:
        """The place of the receiver with this name, in any letter case."""
        return _place(name, self.receiver_names)

    def class_name(self, label: str) -> str | None:
        place = _place(label, self.card["class_names"])
        return None if place is None else self.card["class_names"][place]

    def recipe(self) -> Recipe:
        """How the training samples were made from raw captures. A setting that is not stored has its default."""
        stored = self.card["recipe"]
        if not isinstance(stored, dict) or stored.get("source") != "raw":
            raise InputError(
                "This model was not trained on a file that crews-prepare made from raw captures, "
                "so it has no recipe for new ones."
            )
        if unknown := sorted(stored.keys() - settings_of(Recipe).keys() - {"source", "samples"}):
            raise InputError(f"This model's recipe has {some_of(unknown)}, from a newer release. Upgrade.")
        recipe = validated(Recipe(**{name: value for name, value in stored.items() if name in settings_of(Recipe)}))
        if any(names_a_file(getattr(recipe, name)) for name in OWN_CODE):
            raise InputError("This model's recipe names a file of code, and only a flag may. Prepare its data again.")
        if (recipe.frames, recipe.bins) != tuple(self.card["view_shape"]):
            raise InputError("This model's training file was changed after crews-prepare: its recipe no longer fits.")
        return recipe

    def norms(self) -> dict[str, Norm]:
        """What each receiver's training samples had in common, as far as their file said."""
        stored = self.card["recipe"]
        samples = stored.get("samples", {}) if isinstance(stored, dict) else {}
        try:
            own, seconds = samples.get("receivers", {}), tuple(samples.get("seconds", ()))
            return {name: Norm(**own.get(name, {}))._replace(seconds=seconds) for name in self.receiver_names}
        except (TypeError, AttributeError):
            raise InputError("What this model says of its samples is damaged, or from a newer release.") from None

    def logits(self, x: np.ndarray, present: np.ndarray) -> np.ndarray:
        """(sample, class) from views (sample, receiver, time, feature) and `present` (sample, receiver)."""
        blocks, order = [], np.arange(x.shape[1], dtype=np.int32)
        for start in range(0, len(x), _SAMPLES_AT_ONCE):
            rows = slice(start, start + _SAMPLES_AT_ONCE)
            z = np.stack([self.encode(k + 1, x[rows, k]) for k in range(x.shape[1])])
            blocks.append(self.fuse(z, np.ascontiguousarray(present[rows].T), order))
        return np.concatenate(blocks)

    def table(
        self, recording: ArrayLike, logits: np.ndarray, heard: np.ndarray, start: np.ndarray | None = None
    ) -> "pd.DataFrame":
        """The rows of predictions.csv. A sample that `heard` (sample,) no receiver has no prediction."""
        import pandas as pd
        import scipy.special

        names, is_answered = self.card["class_names"], heard > 0
        columns = {"recording": recording, "prediction": np.where(is_answered, np.take(names, logits.argmax(1)), "")}
        chances = np.where(is_answered[:, None], scipy.special.softmax(logits, axis=1), np.nan)
        columns |= {f"p_{name}": column for name, column in zip(names, chances.T, strict=True)} | {"receivers": heard}
        return pd.DataFrame(columns | ({} if start is None else {"start_s": start.round(6)}))


def _place(name: str, names: Sequence[str]) -> int | None:
    alike = [at for at, each in enumerate(names) if likeness(plain_name(each)) == likeness(plain_name(name))]
    return next((at for at in alike if names[at] == name), alike[0] if len(alike) == 1 else None)


def of_run(run: TrainedRun) -> Predictor:
    return Predictor(card_of(run.data), run.encode, run.fuse)


def of_export(folder: str | Path) -> Predictor:
    """Each file is opened when it is first used, so an edge needs only model.json and its own encoder."""
    folder = Path(folder).expanduser()
    if not (folder / CARD).is_file():
        raise InputError(f"{folder} is not a folder of crews-export: it has no {CARD}.")
    try:
        card = files.read_json(folder / CARD, ("receivers", "view_shape", "feature_shape", "class_names", "recipe"))
    except files.DamagedError as error:
        raise InputError(f"{error.fault}. Export the model again.") from None
    if "server.onnx" not in card.get("files", ()):
        raise InputError(f"{folder} holds jax.export files. Export the model with --format=onnx.")

    @functools.cache
    def opened(name: str) -> "onnxruntime.InferenceSession":
        if not (folder / name).is_file() or files.checksum(folder / name) != card["files"][name]:
            raise InputError(f"{folder / name} is missing or damaged, or belongs to another export.")
        runtime = import_extra("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1  # the networks are small, and idle threads spin
        return runtime.InferenceSession(folder / name, options, providers=["CPUExecutionProvider"])

    return Predictor(
        cast(Card, card),
        lambda receiver, x: opened(f"encoder_{receiver}.onnx").run(None, {"view": np.float32(x)})[0],
        lambda z, present, order: opened("server.onnx").run(None, {"z": z, "present": present, "order": order})[0],
    )
