"""What --dataset can name."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fl_jax.data import cifar, idx
from fl_jax.data.dataset import Dataset, make_dataset
from fl_jax.data.download import Remote, fetch
from sweep_jax import InputError
from sweep_jax.settings import did_you_mean
from sweep_jax.store.data_checks import unread_arrays
from sweep_jax.store.datafile import DEFAULT_TEST_FRACTION, read_arrays
from sweep_jax.store.listing import joined_notes
from sweep_jax.store.names import as_text

_ARRAYS = ("x", "label", "test", "client", "recording")
_LIKE_A_PARTITION = re.compile(
    r"(.*[\W_])?(client|device|user|node|worker|owner|partition|shard|site)s?(ids?|[\W_].*)?"
)


class DataSettings:
    """The settings that choose the data. `FLConfig` declares and describes them."""

    dataset: str
    data_dir: str | None
    sample_kind: str
    test_fraction: float
    validation_fraction: float
    split_seed: int


class PublicSet(NamedTuple):
    read: Callable[[Path], dict[str, np.ndarray]]
    samples: int  # in the official release
    remote: Remote | None = None


PUBLIC_SETS = {
    "mnist": PublicSet(
        lambda folder: idx.read_folder(folder, ("MNIST/raw", "raw", "mnist")),
        70_000,
        Remote(
            "https://ossci-datasets.s3.amazonaws.com/mnist/",
            {
                "train-images-idx3-ubyte.gz": "sha256:440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
                "train-labels-idx1-ubyte.gz": "sha256:3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
                "t10k-images-idx3-ubyte.gz": "sha256:8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
                "t10k-labels-idx1-ubyte.gz": "sha256:f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
            },
        ),
    ),
    "fashion_mnist": PublicSet(
        lambda folder: idx.read_folder(folder, ("FashionMNIST/raw", "raw", "fashion_mnist")),
        70_000,
        Remote(
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
            {
                "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
                "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
                "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
                "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
            },
        ),
    ),
    "cifar10": PublicSet(cifar.read_folder, 60_000),
}


def load_dataset(config: DataSettings) -> Dataset:
    """Read, split and standardise the data that a config names."""
    if not isinstance(config.dataset, str):
        raise InputError("--dataset must be a name or a path. Pass arrays as sweep(..., data=make_dataset(x, label)).")
    name = config.dataset.lower().replace("-", "_")
    arrays: dict[str, Any]
    warnings = [f"--data_dir has no effect with --dataset={config.dataset}."] * bool(config.data_dir)
    partitions = []
    if name == "digits":
        arrays = _digits()
    elif name in PUBLIC_SETS:
        arrays, warnings = _public(name, config.data_dir), []
    elif name.endswith(".npz") or Path(config.dataset).expanduser().is_file():
        stored = read_arrays(config.dataset)
        arrays = {key: stored[key] for key in _ARRAYS if key in stored}
        arrays["note"] = joined_notes(as_text(stored.get("note", "")))
        splits = "test" not in stored and config.test_fraction == DEFAULT_TEST_FRACTION
        warnings += unread_arrays(stored, (*_ARRAYS, "note", "warnings"), config.dataset, splits)
        warnings += as_text(stored.get("warnings", ()))
        partitions = [key for key in stored if _LIKE_A_PARTITION.fullmatch(key) and stored[key].size > 1]
    else:
        names = ["digits", *PUBLIC_SETS]
        raise InputError(
            f"--dataset={config.dataset}: unknown name{did_you_mean(name, names)}; "
            f"use {', '.join(names)} or an .npz file."
        )
    data = make_dataset(
        **arrays,
        sample_kind=config.sample_kind,
        test_fraction=config.test_fraction,
        validation_fraction=config.validation_fraction,
        split_seed=config.split_seed,
        source=config.dataset,
    )
    unread = partitions[0] if partitions and data.client is None else ""
    return dataclasses.replace(data, warnings=(*warnings, *data.warnings), unread_partition=unread)


def _digits() -> dict[str, np.ndarray]:
    """The 1,797 8x8 digits that scikit-learn ships (E. Alpaydin and C. Kaynak, UCI)."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    return {"x": digits.images.astype(np.uint8)[..., None], "label": digits.target}


def _public(name: str, data_dir: str | None) -> dict[str, Any]:
    public = PUBLIC_SETS[name]
    if data_dir:
        folder = Path(data_dir).expanduser()
        if not folder.is_dir():
            raise InputError(f"--data_dir={data_dir}: no such folder.")
    elif public.remote:
        folder = fetch(name, public.remote)
    else:
        raise InputError(f"--dataset={name} needs --data_dir, the folder of its binary version's files.")
    arrays = public.read(folder)
    count = len(arrays["label"])
    note = f"{count:,} images, not the {public.samples:,} of the whole {name}" if count != public.samples else ""
    return {**arrays, "note": note}
