import functools
import gzip
import hashlib
import http.server
import struct
import threading

import numpy as np
import pytest

from fl_jax import FLConfig, make_dataset
from fl_jax.data import download, sources
from fl_jax.data.sources import load_dataset
from sweep_jax import InputError

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 4, 5), np.uint8)
LABEL = (np.arange(12) % 3).astype(np.uint8)


@pytest.fixture(autouse=True)
def no_real_downloads(monkeypatch, tmp_path):
    monkeypatch.setattr(download, "cache_folder", lambda name: tmp_path / "cache" / name)
    for name, public in sources.PUBLIC_SETS.items():
        monkeypatch.setitem(sources.PUBLIC_SETS, name, public._replace(remote=None))


def write_idx(folder, packed=True, suffix=".gz", mark="-"):
    folder.mkdir(parents=True, exist_ok=True)
    for part, rows in {"train": slice(9), "t10k": slice(9, 12)}.items():
        for kind, array in {"images": IMAGES[rows], "labels": LABEL[rows]}.items():
            content = bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()
            name = f"{part}-{kind}{mark}idx{array.ndim}-ubyte{suffix}"
            (folder / name).write_bytes(gzip.compress(content) if packed else content)


def load(name, folder=None, **settings):
    return load_dataset(FLConfig(dataset=str(name), data_dir=folder and str(folder), **settings))


@pytest.mark.parametrize(
    ("name", "inside", "options"),
    [
        ("mnist", "", {}),
        ("MNIST", "", {"packed": False, "suffix": ""}),
        ("mnist", "", {"packed": False}),
        ("mnist", "", {"packed": False, "suffix": "", "mark": "."}),
        ("mnist", "MNIST/raw", {}),
        ("fashion-mnist", "FashionMNIST/raw", {}),
    ],
)
def test_idx_files_give_the_same_arrays_however_they_are_stored(tmp_path, name, inside, options):
    write_idx(tmp_path / inside, **options)
    data = load(name, tmp_path)
    np.testing.assert_array_equal(data.train.x[..., 0], IMAGES[:9])
    np.testing.assert_array_equal(data.test.label, LABEL[9:])
    assert "12 images, not the 70,000" in data.note


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "has no train-images"),
        (lambda path: path.write_bytes(path.read_bytes()[:-30]), "damaged"),
        (lambda path: path.write_bytes(gzip.decompress(path.read_bytes())[:-1]), "cut off"),
        (lambda path: path.write_text("<html>Not found, and never was</html>"), "not an IDX file"),
        (lambda path: path.write_bytes(path.with_name("t10k-images-idx3-ubyte.gz").read_bytes()), "do not match"),
    ],
)
def test_damaged_idx_files_are_named(tmp_path, damage, message):
    write_idx(tmp_path)
    damage(tmp_path / "train-images-idx3-ubyte.gz")
    with pytest.raises(InputError, match=message):
        load("mnist", tmp_path)


def test_cifar_files_may_hold_any_number_of_records(tmp_path):
    folder = tmp_path / "cifar-10-batches-bin"
    folder.mkdir()
    for count, name in enumerate([*(f"data_batch_{n}.bin" for n in range(1, 6)), "test_batch.bin"], 1):
        (folder / name).write_bytes((bytes([count]) + b"r" * 1024 + b"g" * 1024 + b"b" * 1024) * count)
    data = load("cifar10", tmp_path)
    assert (data.train.x.shape, len(data.test.x), bytes(data.train.x[3, 5, 7])) == ((15, 32, 32, 3), 6, b"rgb")
    (folder / "data_batch_2.bin").write_bytes(b"\x01" * 4000)
    with pytest.raises(InputError, match=r"data_batch_2\.bin is cut off"):
        load("cifar10", tmp_path)


def test_real_mnist_has_its_published_statistics(shared_data):
    data = load("mnist", shared_data / "mnist")
    assert np.bincount(data.train.label).tolist() == [5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, 5851, 5949]
    assert (data.mean[0] / 255, data.deviation[0] / 255, data.note) == (
        pytest.approx(0.1307, abs=1e-4),
        pytest.approx(0.3081, abs=1e-4),
        "",
    )


def test_downloads_are_checked_cached_and_explained_when_they_fail(tmp_path, monkeypatch):
    served = tmp_path / "served"
    write_idx(served)
    checksums = {path.name: f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}" for path in served.iterdir()}
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        for name, sums in {"mnist": checksums, "fashion_mnist": dict.fromkeys(checksums, "md5:" + "0" * 32)}.items():
            monkeypatch.setitem(
                sources.PUBLIC_SETS, name, sources.PUBLIC_SETS[name]._replace(remote=download.Remote(url, sums))
            )
        try:
            np.testing.assert_array_equal(load("mnist").train.label, LABEL[:9])
            with pytest.raises(InputError, match="checksum is wrong"):
                load("fashion_mnist")
            assert not list((tmp_path / "cache" / "fashion_mnist").iterdir())
            for path in served.iterdir():
                path.unlink()
            assert len(load("mnist").train.label) == 9
            with pytest.raises(InputError, match=r"offline.*--data_dir"):
                load("fashion_mnist")
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    "x", [IMAGES, IMAGES * 1e-12 + 1e-6, IMAGES.reshape(12, 20), np.stack([IMAGES, IMAGES // 9], 1)]
)
def test_any_units_are_standardised_by_the_training_set(x):
    data = make_dataset(x, LABEL, validation_fraction=0.3)
    batch = np.asarray(data.batch(data.train, np.arange(len(data.train.x)))[0])
    columns = batch.reshape(-1, 1 if x.ndim == 3 else batch.shape[-1])
    assert (len(batch), len(data.validation.x), len(data.test.x)) == (6, 3, 3)
    assert x.ndim != 4 or batch.shape[1:] == (4, 5, 2)
    np.testing.assert_allclose([columns.mean(0), columns.std(0) - 1], 0, atol=1e-5)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.where(IMAGES > 250, np.nan, IMAGES), "label": LABEL}, "x has .* NaN"),
        ({"x": IMAGES, "label": LABEL[1:]}, "label has shape"),
        ({"x": IMAGES, "y": LABEL}, "no array named label"),
        ({"x": IMAGES[:0], "label": LABEL[:0]}, "a row for each sample"),
        ({"x": IMAGES * 1e300, "label": LABEL}, "too large"),
        ({"x": IMAGES, "label": LABEL, "client": np.arange(5)}, "client has shape"),
        ({"x": IMAGES, "label": LABEL, "test": np.ones(12, bool)}, "0 training"),
    ],
)
def test_a_bad_npz_is_refused_with_its_name_and_the_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "own.npz", **arrays)
    with pytest.raises(InputError, match=rf"own\.npz.*{message}"):
        load(tmp_path / "own.npz")


@pytest.mark.parametrize(
    ("name", "folder", "message"),
    [
        ("mnits", None, "did you mean mnist"),
        ("cifar10", None, "--data_dir"),
        ("mnist", "nowhere", "no such folder"),
        ("a.npz", None, "no such file"),
    ],
)
def test_unknown_data_is_refused(name, folder, message):
    with pytest.raises(InputError, match=message):
        load(name, folder)
