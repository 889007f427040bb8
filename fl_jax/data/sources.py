"""What --dataset can name."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fl_jax.data import cifar, idx
from fl_jax.data.archive import Found, read_archive
from fl_jax.data.dataset import Dataset, make_dataset
from fl_jax.data.download import Remote, fetch
from fl_jax.data.leaf import read_leaf
from fl_jax.data.settings import DataSettings
from sweep_jax import InputError
from sweep_jax.settings import did_you_mean
from sweep_jax.store.datafile import DEFAULT_TEST_FRACTION

_TABLES = (".csv", ".tsv", ".txt", ".parquet", ".pq")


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
    arrays, warnings, partition, client_names = _read(config)
    data = make_dataset(
        **arrays,
        task=config.task,
        sample_kind=config.sample_kind,
        test_fraction=config.test_fraction,
        validation_fraction=config.validation_fraction,
        split_seed=config.split_seed,
        standardise=config.standardise,
        source=config.dataset,
    )
    idle = {"data_dir": config.data_dir and _name(config) not in PUBLIC_SETS}
    if not _name(config).endswith(_TABLES):
        idle |= {"label_column": config.label_column != "label", "client_column": config.client_column != "client"}
    unused = [f"--{flag} has no effect with --dataset={config.dataset}." for flag, is_idle in idle.items() if is_idle]
    unread = partition if data.client is None else ""
    if client_names:
        data = dataclasses.replace(data, client_names=tuple(client_names[int(code)] for code in data.client_names))
    return dataclasses.replace(data, warnings=(*unused, *warnings, *data.warnings), unread_partition=unread)


def _name(config: DataSettings) -> str:
    return config.dataset.lower().replace("-", "_")


def _read(config: DataSettings) -> Found:
    name, path = _name(config), Path(config.dataset).expanduser()
    if name == "digits":
        return Found(_digits())
    if name in PUBLIC_SETS:
        return Found(_public(name, config.data_dir))
    if name.endswith((*_TABLES, ".json")) and not path.exists():
        raise InputError(f"{path}: no such file.")
    if name.endswith(".json") or (config.dataset and path.is_dir()):
        return read_leaf(path)
    if name.endswith(_TABLES):
        from fl_jax.data.table import read_table  # pandas is slow to import

        return read_table(path, config.label_column, config.client_column, config.task)
    if name.endswith(".npz") or path.is_file():
        return read_archive(config.dataset, splits_at_random=config.test_fraction == DEFAULT_TEST_FRACTION)
    names = ["digits", *PUBLIC_SETS]
    raise InputError(
        f"--dataset={config.dataset}: unknown name{did_you_mean(name, names)}; "
        f"use {', '.join(names)} or an .npz, .csv, .parquet or .json file."
    )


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
