"""An edge that makes its own samples. It learns which stretches of time to cut and how they are split, and no label."""

import dataclasses
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from crews_jax.captures.prepare import findings, survey
from crews_jax.captures.prepare.copies import skip_copies
from crews_jax.captures.prepare.job import make_samples
from crews_jax.captures.recipe import OWN_CODE, Recipe
from crews_jax.captures.recording import Catalogue, Interval, Recording
from crews_jax.data import scaling
from crews_jax.live import edge_files, magnitudes
from crews_jax.live.edge import TrainingEdge
from crews_jax.live.steps import Document
from crews_jax.live.transport import Line
from crews_jax.live.wire import Message, RefusedError, as_document
from sweep_jax import InputError, identity
from sweep_jax.parts.loading import names_a_file
from sweep_jax.settings import validated


class OwnCaptures:
    """Each public method is a step of `agreeing`, and its answer holds nothing of a single view.

    Args:
        with_flags: Adds this edge's own flags to the server's recipe.
    """

    def __init__(
        self, name: str, folder: Path, with_flags: Callable[[Recipe], Recipe], log: Callable[[str], None]
    ) -> None:
        self.name, self._folder, self._with_flags, self._log = name, folder, with_flags, log
        self.sides: dict[str, np.ndarray] = {}  # the standardised views

    def survey(self, recipe: Document, recordings: list[str], needs_clocks: bool) -> Document:
        catalogue, own = self._catalogue([Recording(name, "", ()) for name in recordings]), self._recipe(recipe)
        streams = (survey.stream_at(each.paths[0], self.name, own) for each in catalogue.recordings * needs_clocks)
        clocks = [stream and stream.clock for stream in streams]
        return {"suit_doppler": survey.suit_doppler(catalogue, own), "clocks": clocks}

    def cut(self, recipe: Document, recordings: list[tuple[str, list[float] | None, float | None]]) -> Document:
        """Each of the `recordings` has its name, any interval, and when its capture began, or None to leave it out."""
        listed = [Recording(name, "", (), {}, part and Interval(*part), (began,)) for name, part, began in recordings]  # type: ignore[arg-type]
        catalogue = self._catalogue(listed)
        with tempfile.TemporaryDirectory() as parts:
            samples = make_samples(catalogue, self._recipe(recipe), Path(parts))
        skip_copies(catalogue, samples)
        for fault in samples.faults:
            if fault.skipped and fault.path:
                self._log(f"Skipped {fault.path}: {fault.cause}.")
        warnings = [*findings.remarks(samples.faults), findings.loss(catalogue, samples, "crews-edge").text]
        self._x = samples.x[kept := samples.present[:, 0]]
        rows = {name: getattr(samples, name)[kept].tolist() for name in ("source", "start", "seconds")}
        return rows | {"norm": samples.norms[self.name]._asdict(), "warnings": list(filter(None, warnings))}

    def split(self, sides: dict[str, list[int]]) -> Document:
        """For each sample of each side, the number of this edge's view, or -1 if it has none."""
        self._rows = {side: np.array(rows, int) for side, rows in sides.items()}
        own = self._rows["train"][self._rows["train"] >= 0]
        if not len(own):
            return {"moments": None}
        found = scaling.moments(self._x, np.ones((len(self._x), 1), bool), own)
        return {"moments": [each[0].tolist() for each in found]}

    def scale(self, mean: list[float], deviation: list[float]) -> Document:
        for side, rows in self._rows.items():
            self.sides[side] = np.zeros((len(rows), *self._x.shape[2:]), np.float32)
            self.sides[side][rows >= 0] = (self._x[rows[rows >= 0], 0] - np.array(mean)) / np.array(deviation)
        return {"digest": identity.fingerprint(self.sides["train"]), "peak": magnitudes.peak(self.sides["train"])}

    def _recipe(self, stored: Document) -> Recipe:
        if any(names_a_file(stored.get(name)) for name in OWN_CODE):
            raise InputError("The server names a file of code, and only this edge's own flags may.")
        return self._with_flags(validated(Recipe(**stored)))

    def _catalogue(self, recordings: list[Recording]) -> Catalogue:
        files = edge_files.captures_by_name(self._folder)

        def with_path(recording: Recording) -> Recording:
            if len(found := files.get(recording.name, [])) > 1:
                raise InputError(f"--captures={self._folder} has {len(found)} files for recording {recording.name}.")
            return dataclasses.replace(
                recording, paths=(str(found[0]) if found and recording.began != (None,) else None,)
            )

        if not files.keys() & {each.name for each in recordings}:
            raise InputError(
                f"--captures={self._folder} has no file that is named for one of the server's recordings, such as "
                f"{recordings[0].name[:200]!r} with any ending."
            )
        return Catalogue("raw", list(map(with_path, recordings)), (self.name,), ())


class CapturingEdge:
    """It takes the server's steps, and then trains as any edge does. If either starts again, so do the steps."""

    STEPS = ("survey", "cut", "split", "scale")

    def __init__(self, line: Line, captures: OwnCaptures, trainer: Callable[[int, np.ndarray], TrainingEdge]) -> None:
        self._line, self._captures, self._trainer = line, captures, trainer
        self._training: TrainingEdge | None = None
        self._stage, self._answer = "", as_document({})  # the last step that was taken

    def run(self) -> None:
        self._line.run(self._hello, self._handle)

    def _hello(self) -> dict[str, object]:
        return self._training.hello() if self._training else {"name": self._captures.name, "stage": self._stage}

    def _handle(self, message: Message) -> None:
        if message.kind in self.STEPS:
            if (stage := message.get("stage", str)) != self._stage:
                self._take(message)
            self._line.send("answer", self._answer, name=self._captures.name, stage=stage)
        elif not self._training:
            self._line.greet(self._hello())
        elif message.kind == "encode":
            if (x := self._captures.sides.get(message.get("side", str))) is None:
                raise RefusedError("it names no side of the split")
            self._training.encode(message, x[message.get("start", int) : message.get("stop", int)])
        else:
            self._training.handle(message)

    def _take(self, step: Message) -> None:
        if self._training and step.kind != self.STEPS[0]:
            raise RefusedError("it repeats a step")
        self._training = None
        self._answer, self._stage = (
            as_document(getattr(self._captures, step.kind)(**step.document())),
            step.get("stage", str),
        )
        if step.kind == self.STEPS[-1]:
            self._training = self._trainer(step.get("receiver", int, 1) - 1, self._captures.sides["train"])
            self._training.introduction = {"name": self._captures.name, "stage": self._stage}
