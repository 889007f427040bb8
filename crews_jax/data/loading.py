"""From a config's data settings to `Views`."""

import dataclasses

import numpy as np

from crews_jax.data import provenance, scaling, splits
from crews_jax.data.folds import fold_of_groups, fold_of_samples
from crews_jax.data.settings import DataSettings
from crews_jax.data.simulator import simulate
from crews_jax.data.trace import read_trace_and_warnings
from crews_jax.data.views import Plan, Views, make_views, plan_of
from sweep_jax.errors import InputError, some_of
from sweep_jax.store import datafile
from sweep_jax.store.data_checks import of_split_seed, unread_arrays
from sweep_jax.store.listing import joined_notes
from sweep_jax.store.names import as_text

SYNTHETIC = "synthetic"
# In place of x, which is then empty: the shape of a view, and the `scaling.Moments` of the training views.
AT_EDGES = ("view_shape", "view_count", "view_mean", "view_deviation")
_OF_SAMPLES = ("x", "label", "test", "present", "recording", "user")
_OF_FILE = ("class_names", "receiver_names", "recipe", "note", "warnings", *AT_EDGES)


def load(config: DataSettings) -> Views:
    """Read or simulate the data that `config` names, with its trace if it has one."""
    if AT_EDGES[0] in (arrays := arrays_of(config)):
        raise InputError(
            f"--dataset={config.dataset} lists samples whose views stayed at the edges, so it cannot train."
        )
    return of_arrays(arrays, config)


def of_arrays(arrays: dict[str, np.ndarray], config: DataSettings) -> Views:
    arrays, warnings = _as_asked(arrays, config)
    views = views_of(arrays, config)
    return dataclasses.replace(views, warnings=(*as_text(arrays.get("warnings", ())), *warnings, *views.warnings))


def split_of(arrays: dict[str, np.ndarray], config: DataSettings) -> datafile.Split:
    """The rows on each side, of a file whose views are at the edges."""
    return _plan(_as_asked(arrays, config)[0], config).split


def _as_asked(arrays: dict[str, np.ndarray], config: DataSettings) -> tuple[dict[str, np.ndarray], list[str]]:
    """Without a test set that the settings replace, and warnings of the arrays that are not used."""
    if config.split_by == "sample" and provenance.windows_overlap(arrays):
        raise InputError(
            f"--split_by=sample: the windows of {config.dataset} overlap, so the same packets would train and test."
        )
    chooser = _chooser(config)
    if not chooser and config.split_by == "user" and not _marks_whole_users(arrays, config):
        chooser = "--split_by=user"
    is_asked = chooser or config.test_fraction != datafile.DEFAULT_TEST_FRACTION
    read = (*_OF_SAMPLES, *_OF_FILE, *provenance.described(arrays), (config.fold_by or "").lower())
    warnings = unread_arrays(arrays, read, config.dataset, splits=not ("test" in arrays or is_asked))
    if chooser and "test" in arrays:
        warnings.append(f"{config.dataset}: the array test is not used, since {chooser} chooses the test set.")
        arrays = {name: array for name, array in arrays.items() if name != "test"}
    return arrays, warnings


def arrays_of(config: DataSettings) -> dict[str, np.ndarray]:
    if config.dataset.lower() == SYNTHETIC:
        return simulate(config.receivers or 6)
    return _first_receivers(datafile.read_arrays(config.dataset), config)


def views_of(arrays: dict[str, np.ndarray], config: DataSettings, allow_repeats: bool = False) -> Views:
    """Split and standardise the arrays of a training file."""
    note = joined_notes([*as_text(arrays.get("note", "")), config.data_note])
    if AT_EDGES[0] in arrays:
        views = _without_views(arrays, config, note)
    else:
        views = make_views(
            arrays["x"],
            arrays["label"],
            test=_test_mask(arrays, config),
            present=arrays.get("present"),
            user=arrays.get("user"),
            recording=arrays.get("recording"),
            class_names=arrays.get("class_names"),
            test_fraction=config.test_fraction,
            validation_fraction=config.validation_fraction,
            split_seed=config.split_seed,
            split_by=config.split_by,
            scale=config.scale,
            allow_repeats=allow_repeats,
            note=note,
            source=config.dataset,
        )
    warnings, held_out = list(views.warnings), views.held_out
    if _chooser(config) == "--fold" and (whole := _fold_by(arrays, config)) != "sample":
        held_out = splits.named(whole, arrays[whole].ravel()[_folds(arrays, config) == config.fold])
    elif _chooser(config) == "--fold":  # these folds are shuffled
        untrue = of_split_seed(config.validation_fraction > 0, config.dataset)
        warnings = [text for text in warnings if text != untrue]
        if "user" in arrays and not (config.fold_by or config.split_by):
            warnings.append(
                f"{config.dataset}: too few users have each class for {config.folds} folds, which share them."
            )
    trace, of_trace = read_trace_and_warnings(config.trace, views.receivers) if config.trace else (None, [])
    return dataclasses.replace(
        views,
        trace=trace,
        held_out=held_out,
        warnings=(*warnings, *of_trace),
        receiver_names=tuple(as_text(arrays.get("receiver_names", ()))[: views.receivers]),
        recipe=provenance.recipe_of(arrays),
    )


def _plan(arrays: dict[str, np.ndarray], config: DataSettings) -> Plan:
    user, recording, names = map(arrays.get, ("user", "recording", "class_names"))
    how = (config.test_fraction, config.validation_fraction), config.split_seed, config.split_by, config.scale
    return plan_of(
        arrays["label"], arrays["present"], _test_mask(arrays, config), user, recording, names, *how, config.dataset
    )


def _without_views(arrays: dict[str, np.ndarray], config: DataSettings, note: str) -> Views:
    shape, *moments = (arrays[name] for name in AT_EDGES)

    def blank(rows: np.ndarray) -> np.ndarray:
        return np.broadcast_to(np.float32(0), (arrays["x"].shape[1], len(rows), *shape.tolist()))

    views = _plan(arrays, config).views(blank, scaling.OF_MOMENTS[config.scale](*moments), note)
    return dataclasses.replace(views, stand_in="blank")


def _first_receivers(arrays: dict[str, np.ndarray], config: DataSettings) -> dict[str, np.ndarray]:
    if config.receivers is None or arrays["x"].ndim != 4:
        return arrays
    if config.receivers > arrays["x"].shape[1]:
        raise InputError(f"--receivers={config.receivers}: {config.dataset} has only {arrays['x'].shape[1]}.")
    by_receiver = [name for name in ("x", "present") if name in arrays and arrays[name].ndim > 1]
    return arrays | {name: arrays[name][:, : config.receivers] for name in by_receiver}


def _chooser(config: DataSettings) -> str:
    """The flag that names the test samples, if one does."""
    has_folds = config.folds is not None or (config.fold_by or "sample").lower() != "sample"
    if has_folds and config.test_users:
        raise InputError("--test_users and --folds or --fold_by are two splits; give one.")
    if config.fold is not None and not has_folds:
        raise InputError("--fold needs --folds, or --fold_by with an array such as user.")
    return "--fold" if has_folds else "--test_users" if config.test_users else ""


def _marks_whole_users(arrays: dict[str, np.ndarray], config: DataSettings) -> bool:
    if "test" not in arrays:
        return False
    tested = datafile.sample_mask(arrays["test"], len(arrays["x"]), f"{config.dataset}: test")
    return splits.is_apart(_groups(arrays, config, "user", "--split_by=user"), tested)


def fold_numbers(config: DataSettings) -> range:
    """Every fold. Empty if there is no cross-validation."""
    return range(_folds(arrays_of(config), config).max() + 1) if _chooser(config) == "--fold" else range(0)


def _fold_by(arrays: dict[str, np.ndarray], config: DataSettings) -> str:
    """The array whose values a fold holds whole, or "sample"."""
    if config.fold_by or config.split_by or "user" not in arrays:
        return (config.fold_by or ("user" if config.split_by == "user" else "sample")).lower()
    user = _groups(arrays, config, "user", "--folds")
    has_enough = user.max() + 1 >= (config.folds or 0) and splits.spans_users(_label(arrays, config), user)
    return "user" if has_enough else "sample"


def _folds(arrays: dict[str, np.ndarray], config: DataSettings) -> np.ndarray:
    if (name := _fold_by(arrays, config)) != "sample":
        return fold_of_groups(_groups(arrays, config, name, f"--fold_by={name}"), config.folds, name, config.dataset)
    whole = None if config.split_by == "sample" else arrays.get("recording")
    recording = datafile.recordings_of(whole, len(arrays["x"]), config.dataset)
    what = f"{'samples' if recording is None else 'recordings'} in {config.dataset}"
    return fold_of_samples(_label(arrays, config), recording, int(config.folds or 0), config.split_seed, what)


def _test_mask(arrays: dict[str, np.ndarray], config: DataSettings) -> np.ndarray | None:
    if _chooser(config) != "--fold":
        return _of_test_users(arrays, config) if config.test_users else arrays.get("test")
    folds = _folds(arrays, config)
    if config.fold is None or config.fold > folds.max():
        raise InputError(f"--fold={str(config.fold).lower()}: the folds are numbered from 0 to {folds.max()}.")
    return folds == config.fold


def _label(arrays: dict[str, np.ndarray], config: DataSettings) -> np.ndarray:
    return datafile.encode_labels(arrays["label"], len(arrays["x"]), f"{config.dataset}: label")[0]


def _groups(arrays: dict[str, np.ndarray], config: DataSettings, name: str, flag: str) -> np.ndarray:
    if name not in arrays:
        raise InputError(f"{flag}: {config.dataset} has no array named {name}; it holds {some_of(arrays, 20)}.")
    return splits.numbered(arrays[name], len(arrays["x"]), f"{config.dataset}: {name}")


def _of_test_users(arrays: dict[str, np.ndarray], config: DataSettings) -> np.ndarray:
    _groups(arrays, config, "user", "--test_users")
    users = np.array([name.removesuffix(".0") for name in as_text(arrays["user"])])
    known = sorted(set(users.tolist()))
    if unknown := [name for name in config.test_users if name not in known]:
        raise InputError(f"--test_users: {config.dataset} has no user {unknown[0]}; it has {', '.join(known[:30])}.")
    if set(known) == set(config.test_users):
        raise InputError(f"--test_users names every user of {config.dataset}, which leaves none to train on.")
    return np.isin(users, config.test_users)
