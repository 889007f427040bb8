import pytest

from crews_jax.captures import read_csi


@pytest.fixture
def read(tmp_path):
    """Read bytes as a capture whose name says nothing of its format."""

    def read(data, **options):
        path = tmp_path / "capture.bin"
        path.write_bytes(data)
        return read_csi(path, **options)

    return read


@pytest.fixture(scope="session")
def widar_sample(shared_data):
    return [read_csi(path) for path in sorted((shared_data / "widar3_raw_sample").glob("*.dat"))]
