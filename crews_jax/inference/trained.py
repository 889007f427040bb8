"""A finished run, loaded from its result folder for use."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from crews_jax.config import COMMAND, CrewsConfig
from crews_jax.data.loading import SYNTHETIC, arrays_of, of_arrays, views_of
from crews_jax.data.trace import read_trace
from crews_jax.data.views import Views
from crews_jax.inference import export
from crews_jax.inference.evaluation import Deployment, accuracies, confusion, require_views, with_guesses
from crews_jax.models.architecture import Networks
from crews_jax.network.availability import Testing
from crews_jax.preparation import check
from crews_jax.probes import TRIALS
from crews_jax.system import networks_of
from sweep_jax import InputError, identity, load_model, user_parts
from sweep_jax.assembly import flat_config
from sweep_jax.engine import segment
from sweep_jax.engine.compiler import jit_networks
from sweep_jax.engine.versions import part_digest, tried
from sweep_jax.errors import warn
from sweep_jax.parts.slots import Label
from sweep_jax.settings import RunConfig, effective, settings_of, validated
from sweep_jax.store import datafile, migrations
from sweep_jax.store.folder import ResultFolder
from sweep_jax.store.results import stored_config
from sweep_jax.types import Json, PyTree, Value

_accuracies = jit_networks(accuracies)
_confusion = jit_networks(
    lambda config, data, model, key: Deployment(config, data, model, key).expected_score(data.test, confusion).tallies
)
_encode = jit_networks(Networks.encode, static_argnums=0)
_fuse = jit_networks(Networks.fuse, static_argnums=0)

TRACE, SAMPLES = "trace.csv", "samples.npz"
OWN_PARTS = ("method", "encoder", "aggregator")  # a model cannot be used without these

# The settings that may differ from those of training, since the weights and the samples do not depend on them.
_OF_TESTING = settings_of(flat_config(Testing)).keys() - settings_of(RunConfig).keys()  # with those of every condition
_OF_TRAINING = {"drop_rate", "presence", "window", "swap_rate"}
_AT_TEST = sorted(_OF_TESTING - _OF_TRAINING | {"shots", "trace", "precision", "layout", "form"})


@dataclasses.dataclass(frozen=True, eq=False)
class TrainedRun:
    """A trained model with its settings and data. Receivers are numbered from 1, as in every file and report.

    Attributes:
        config: Its settings.
        data: What it was trained on.
        model: The weights: "encoders", with a leading axis of receivers, and "server".

    Examples:
        >>> import numpy as np
        >>> from crews_jax import CREWS, CrewsConfig, load_run, make_views
        >>> x = np.random.default_rng(0).normal(size=(40, 3, 8, 5))
        >>> data = make_views(x, ["push", "sweep"] * 20)
        >>> from sweep_jax import sweep
        >>> results = sweep(CREWS, [CrewsConfig(rounds=2)], data=data, out="gestures")
        >>> run = load_run("gestures", data=data)
        >>> run.logits({3: x[:4, 2], 1: x[:4, 0]}).shape  # receiver 2 did not arrive
        (4, 2)
        >>> run.encode(1, x[:4, 0]).shape
        (4, 32)
        >>> run.confusion().sum().item()
        8.0
    """

    config: CrewsConfig
    data: Views
    model: dict[str, PyTree]

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.data.class_names

    @property
    def key(self) -> jax.Array:
        """The key with which the sweep evaluated this run."""
        return segment.evaluation_key(self.config)

    def encode(self, receiver: int, x: ArrayLike) -> jax.Array:
        """Eq 2 at one receiver: its view (sample, time, feature), in the data's own units, to z (sample, ...).

        Args:
            receiver: Its number, from 1.
            x: Its view.
        """
        if receiver not in range(1, self.data.receivers + 1):
            raise InputError(f"There is no receiver {receiver!r}; they are numbered from 1 to {self.data.receivers}.")
        x = np.asarray(x)
        if x.shape[1:] != self.data.view_shape:
            frames, features = self.data.view_shape
            raise InputError(f"Receiver {receiver}'s view has shape {x.shape}, not (sample, {frames}, {features}).")
        datafile.require_finite(x, f"Receiver {receiver}'s view")
        mean, deviation = self.data.scale_of(int(receiver) - 1)
        standardised = ((x - mean) / deviation).astype(np.float32)
        params = jax.tree.map(lambda rows: rows[int(receiver) - 1], self.model["encoders"])
        return _encode(networks_of(self.config, self.data), params, standardised)

    def logits(self, arrived: Mapping[int, ArrayLike]) -> np.ndarray:
        """The logits (sample, class) from the views of whichever receivers arrived, listed in their order of arrival.

        An absent receiver's slot stays where its number puts it, as under the condition `loss`.

        Args:
            arrived: Views (sample, time, feature) in the data's own units, by the receiver's number.
        """
        features = {receiver: self.encode(receiver, x) for receiver, x in arrived.items()}
        return self.fuse(*export.server_inputs(features, self.data.receivers))

    def predict(self, arrived: Mapping[int, ArrayLike]) -> np.ndarray:
        """The name of the most likely class, (sample,).

        Args:
            arrived: Views (sample, time, feature) in the data's own units, by the receiver's number.
        """
        return np.array(self.class_names)[self.logits(arrived).argmax(axis=1)]

    def evaluate(self, **changes: Value) -> dict[str, float]:
        """The sweep's test metrics, under other test settings such as `test_condition` or `relocated_pairs`.

        Args:
            **changes: Settings that only the test depends on, by name.
        """
        metrics = _accuracies(*self._at_test(changes), self.model, self.key)
        return {name: float(value) for name, value in metrics.items()}

    def confusion(self, **changes: Value) -> np.ndarray:
        """(true class, predicted class): the expected numbers of test samples, under `changes` as in `evaluate`.

        A sample of which nothing arrives is a guess, and counts evenly for each class.

        Args:
            **changes: Settings that only the test depends on, by name.
        """
        answered = np.asarray(_confusion(*self._at_test(changes), self.model, self.key))
        return with_guesses(answered, self.data.test.label)

    def _at_test(self, changes: Mapping[str, Value]) -> tuple[CrewsConfig, Views]:
        if others := [name for name in changes if name not in _AT_TEST]:
            raise InputError(f"{others[0]} cannot be changed after training. These can: {', '.join(_AT_TEST)}.")
        asked = validated(user_parts.with_values(self.config, changes))
        config, data = effective(asked), self.data
        require_views(data)
        if unused := [name for name in changes if getattr(asked, name) != getattr(config, name)]:
            condition = config.test_condition or config.condition
            raise InputError(f"{unused[0]} has no effect on {config.method} with test_condition={condition}.")
        if config.trace and "trace" in changes:
            data = dataclasses.replace(data, trace=read_trace(config.trace, data.receivers))
        if "test_condition" in changes and "test_condition" in user_parts.own_objects(config):
            jax.clear_caches()  # the process may have been edited since the last call
            tried(TRIALS["test_condition"], "test_condition", config, data, ["crews_jax"])
        check(config, data)
        return config, data

    def export(self, folder: str | Path, format: str = "jax") -> Path:
        """Write each encoder and the server into a new folder, as `jax.export` files or, with "onnx", as ONNX.

        Args:
            folder: It must be new or empty.
            format: "jax" or "onnx".
        """
        if format not in export.FORMATS:
            raise InputError(f"--format={format}: must be {' or '.join(export.FORMATS)}.")
        precision = "float32" if format == "onnx" else self.config.precision  # ONNX has little use for bfloat16
        config = dataclasses.replace(self.config, form="plain", precision=precision)
        model = networks_of(config, self.data), self.model["encoders"], self.server
        return export.write_parts(Path(folder).expanduser(), *model, self.data, format)

    def fuse(self, z: ArrayLike, present: ArrayLike, order: ArrayLike) -> np.ndarray:
        """Eq 6: the logits (sample, class) from z (receiver, sample, ...) and `present` (receiver, sample).

        Args:
            z: What `encode` gave for each receiver. An absent one's values are not read.
            present: Which of them arrived.
            order: (receiver,) the receivers, from 0, as they arrived.
        """
        return np.asarray(_fuse(networks_of(self.config, self.data), self.server, z, present, order))

    @functools.cached_property
    def server(self) -> Any:
        """The server's parameters, after any few-shot adaptation."""
        if not self.config.shots:
            return self.model["server"]
        return Deployment(self.config, self.data, self.model, self.key).server


def load_run(folder: str | Path, run_id: str | None = None, data: Views | None = None, **settings: Value) -> TrainedRun:
    """Load a run of `crews-sweep`, with the data that it was trained on.

    Args:
        folder: The sweep's `--out`.
        run_id: From its `runs.csv`. A folder with one run needs none.
        data: The data, if the sweep was given it as `data=`.
        **settings: Your own objects, such as `encoder`, which a folder does not store; or `dataset` if it has moved.

    Examples:
        >>> import numpy as np
        >>> from crews_jax import CREWS, CrewsConfig, load_run, make_views
        >>> x = np.random.default_rng(0).normal(size=(40, 3, 8, 5))
        >>> data = make_views(x, ["push", "sweep"] * 20)
        >>> from sweep_jax import sweep
        >>> results = sweep(CREWS, [CrewsConfig(rounds=2)], data=data, out="gestures")
        >>> run = load_run("gestures", data=data)
        >>> run.class_names
        ('push', 'sweep')
    """
    if run_id is None:
        run_id, *others = run_ids(folder)
        if others:
            raise InputError(f"{folder} holds {len(others) + 1} runs. Name one by the run_id in its runs.csv.")
    return load_runs(folder, [run_id], data, **settings)[0]


def load_runs(folder: str | Path, ids: Iterable[str], data: Views | None = None, **settings: Value) -> list[TrainedRun]:
    """As `load_run`. Runs that were trained on the same data share one copy of it."""
    manifest = _manifest(folder)
    rows = {run["run_id"]: run for run in reversed(manifest["runs"])}
    loaded = {} if data is None else {identity.fingerprint(data): data}
    runs = []
    checked: set[str] = set()
    for run_id in ids:
        if (stored := rows.get(run_id)) is None:
            raise InputError(f"{folder} has no run {run_id}. Its runs.csv lists each run_id.")
        config = _stored_config(stored, manifest["invocations"][stored["invocation"]]["directory"], folder, settings)
        for views in _readings(config) if stored["data"] not in loaded and data is None else ():
            if identity.fingerprint(views) == stored["data"]:
                loaded[stored["data"]] = views
                break
        if stored["data"] not in loaded:
            raise InputError(
                f"Run {run_id} was trained on other data than {config.dataset if data is None else 'data='} now gives. "
                "If the sweep was given its data from Python, pass the same to load_run as data=. That had "
                f"scale={config.scale!r} and split_by={config.split_by!r}."
            )
        _warn_of_edits(stored, config, loaded[stored["data"]], checked)
        model: dict[str, PyTree] = {"encoders": {}, "server": {}} | load_model(folder, run_id)
        runs.append(TrainedRun(config, loaded[stored["data"]], model))
    return runs


def _readings(config: CrewsConfig) -> Iterator[Views]:
    """The data as `load` gives it, and then as earlier releases read it, whose trained runs must still open."""
    refusal = None
    try:
        yield of_arrays(arrays_of(config), config)
    except InputError as error:
        refusal = error
    for arrays, split_by in migrations.crews.readings(arrays_of(config)):
        views = views_of(arrays, dataclasses.replace(config, split_by=split_by), allow_repeats=True)
        yield from (dataclasses.replace(views, trace=trace) for trace in migrations.crews.traces(views.trace))
    if refusal:
        raise refusal


def run_ids(folder: str | Path) -> list[str]:
    """The runs that a folder of `crews-sweep` lists. Any other folder is refused."""
    return list(dict.fromkeys(run["run_id"] for run in _manifest(folder)["runs"]))


def _manifest(folder: str | Path) -> dict[str, Json]:
    manifest = ResultFolder(folder).manifest()
    if manifest["command"] != COMMAND:
        raise InputError(f"{folder} holds results of {manifest['command']}, not of {COMMAND}.")
    return manifest


def _stored_config(
    stored: Mapping[str, Json], directory: str, folder: str | Path, overrides: Mapping[str, Value]
) -> CrewsConfig:
    """The config of a manifest's row. Its relative paths start in `directory`, where the sweep ran."""
    values = dict(stored["settings"])
    for name in ("dataset", "trace"):
        from_there = Path(directory, values[name])
        if values[name].lower() != SYNTHETIC and from_there.is_file():
            values[name] = str(from_there)
        elif from_there.name in (TRACE, SAMPLES) and (moved := Path(folder, from_there.name)).is_file():
            values[name] = str(moved)  # a live run's, in its moved folder
    of_this_run = {name: value for name, value in overrides.items() if name not in OWN_PARTS or "#" in values[name]}
    config = stored_config(CrewsConfig, values, of_this_run)
    for name in OWN_PARTS:
        if isinstance(label := getattr(config, name), Label) and name not in stored["ignored"]:
            raise InputError(
                f"This run has its own {name}, {label}. Give it again, as {name}= or --{name}=FILE.py:NAME."
            )
    return effective(config)


def _warn_of_edits(stored: Mapping[str, Json], config: CrewsConfig, data: Views, checked: set[str]) -> None:
    """Once for each compile group. Another release of JAX may trace the same code otherwise, so this is no refusal."""
    if not user_parts.own_objects(config) or stored.get("group") in checked:
        return
    checked.add(stored.get("group", ""))
    jax.clear_caches()  # they may hold the traces of an earlier version
    for name, (label, digest) in stored.get("versions", {}).items():
        if name in user_parts.own_objects(config) and part_digest(TRIALS[name], config, data) != digest:
            warn(f"The {name} that was given does not compute what {label} did in training.")
