import gzip
import os

import csiread
import numpy as np
import pytest
import scipy.io

from crews_jax.captures import CaptureError, read_csi
from crews_jax.captures.readers import reader
from crews_jax.captures.readers.decoded import decoded
from crews_jax.captures.recipe import Recipe
from crews_jax.captures.streams import stream_of
from sweep_jax import InputError
from tests.crews_jax.captures import simulated as sim
from tests.crews_jax.captures.spectra import spectrogram

KINDS = ["intel", "nexmon", "ubilocate", "esp32"]
TIME = np.arange(12) / 125


def values(*shape, seed=0):
    return np.random.default_rng(seed).integers(-100, 100, (*shape, 2)) @ [1, 1j]


def assert_scaled_copy(actual, expected):
    np.testing.assert_allclose(actual / np.abs(actual).max(), expected / np.abs(expected).max(), atol=1e-12)


def test_intel_equals_matlab(shared_data):
    capture = read_csi(shared_data / "parser_fixtures/log.all_csi.6.7.6.dat")
    packets = scipy.io.loadmat(shared_data / "parser_fixtures/log.all_csi.6.7.6.mat")["csi_scaled"][:, 0]
    assert {len(packet) for packet in packets} == {1, 2, 3}
    for csi, measured, packet in zip(capture.csi, capture.measured, packets, strict=True):
        np.testing.assert_allclose(csi[:, :, : len(packet)], packet.transpose(2, 1, 0), rtol=0, atol=1e-12)
        assert measured.sum() == 3 * len(packet)


def test_nexmon_equals_matlab(shared_data):
    capture = read_csi(shared_data / "parser_fixtures/example_4366c0.pcap")
    expected = scipy.io.loadmat(shared_data / "parser_fixtures/example_4366c0.mat")["csi_buff"]
    np.testing.assert_array_equal(capture.csi[:, :, 0, 0], expected)
    assert capture.subcarriers[np.abs(expected).mean(axis=0) > 100].mean() == -96  # beacons in the lowest 20 MHz


def test_ubilocate_equals_matlab(shared_data):
    capture = read_csi(shared_data / "ubilocate_ac86u/test_rawperf/trace4.pcap")
    expected = scipy.io.loadmat(shared_data / "ubilocate_ac86u/test_rawperf/csi_data.mat")
    np.testing.assert_array_equal(capture.csi[1:], expected["csi_data"])
    assert np.ptp(capture.time[1:] - expected["toa_packets"][:, 0]) < 2e-4
    level = np.abs(capture.csi).mean(axis=(0, 2, 3))
    assert level[capture.carries_data].min() > 300 > np.median(level[~capture.carries_data])


def test_esp32_equals_csiread(shared_data):
    path = shared_data / "parser_fixtures/example_csi.csv"
    expected = csiread.ESP32(str(path), if_report=False)
    expected.read()
    np.testing.assert_array_equal(read_csi(path).csi[:, :, 0, 0], expected.csi)


def test_every_real_capture_opens(shared_data):
    paths = [path for suffix in ("dat", "pcap", "csv") for path in shared_data.rglob(f"*.{suffix}")]
    paths = [path for path in paths if not path.name.startswith("atheros")]  # a format that is not read
    assert len(paths) >= 15
    for path in paths:
        capture = read_csi(path)
        assert capture.csi.ndim == 4 and np.isfinite(capture.csi).all() and (np.diff(capture.time) >= 0).all()
        if capture.format.startswith("ESP32"):
            assert np.abs(capture.csi).mean(axis=0)[capture.carries_data].min() > 3


def test_the_reader_and_the_recipe_in_the_docs(run_examples):
    own, recipe = run_examples("captures.md"), Recipe(frames=4, bins=3)
    np.savetxt("a.txt", [[at, 1j * (at % 2), 2, 2] for at in range(16)], delimiter=",")
    stream = stream_of(decoded(*own["table"]("a.txt")), recipe)
    x, level = own["spread"](stream, recipe), np.abs(stream.csi[:2, :, 0])
    np.testing.assert_allclose(x, np.tile(np.resize(abs(level[0] - level[1]) / 2, 3), (4, 1)))


def test_intel_orders_antennas_for_each_packet_and_unwraps_its_clock(read):
    csi, ports = values(3, 30, 3, 2), [(0, 1, 2), (2, 0, 1), (1, 2, 0)]
    capture = read(b"".join(sim.intel_record(csi[p][:, ports[p]], 2**32 - 1500 + 1000 * p, ports[p]) for p in range(3)))
    for actual, expected in zip(capture.csi, csi, strict=True):
        assert_scaled_copy(actual, expected)
    np.testing.assert_allclose(capture.time, [0, 0.001, 0.002])
    assert capture.subcarriers[~capture.carries_data].tolist() == [7, 21]


def test_intel_marks_what_a_packet_lacks(read):
    shapes = [(values(30, 2, 1), (2, 0)), (values(30, 1, 2), (2,)), (np.zeros((30, 1, 1)), (0,))]
    capture = read(b"".join(sim.intel_record(csi, 0, ports) for csi, ports in shapes))
    assert capture.measured.astype(int).tolist() == [[[1, 0], [1, 0]], [[0, 0], [1, 1]], [[0, 0], [0, 0]]]
    assert_scaled_copy(capture.csi[0, :, ::-1, :1], shapes[0][0])


def test_intel_passes_over_logged_frames_under_any_file_name(tmp_path):
    frame, record = (1501).to_bytes(2) + b"\xc1" + b"x" * 1500, sim.intel_record(values(30, 3, 1), 0, rate=0x901)
    (tmp_path / "größe.dat").write_bytes(3 * (frame + record))
    capture = read_csi(tmp_path / "größe.dat")
    assert (capture.csi.shape, capture.format) == ((3, 30, 3, 1), "Intel 5300, 40 MHz")


@pytest.mark.parametrize("chip", sim.CHIP_IDS)
@pytest.mark.parametrize(("size", "mhz", "in_use"), [(64, 20, 52), (128, 40, 108), (256, 80, 234)])
def test_nexmon_chips_and_bandwidths(read, chip, size, mhz, in_use):
    csi = values(len(TIME), size, 2)
    capture = read(sim.nexmon_pcap(csi, TIME, chip))
    assert (capture.format, capture.carries_data.sum()) == (f"Nexmon {chip}, {mhz} MHz", in_use - (chip == "43455c0"))
    np.testing.assert_array_equal((capture.csi * capture.gain[:, None])[..., 0], csi)
    np.testing.assert_allclose(capture.time, TIME)


def test_nexmon_gain_restores_each_packets_exponent(read):
    csi = values(64)
    capture = read(sim.pcap((n, sim.nexmon_payload(csi, "4366c0", n, exponent=e)) for n, e in enumerate((-12, 3))))
    np.testing.assert_array_equal((capture.csi * capture.gain[:, None])[..., 0, 0], [csi / 2**12, csi * 8])


@pytest.mark.parametrize("form", [{"order": ">"}, {"nano": True}, {"link_type": 113}])
def test_pcap_forms_other_traffic_and_the_header_with_rssi(read, form):
    csi = values(64)
    packets = [(n / 4, sim.nexmon_payload(csi, "43455c0", n, magic=0x08C41111)) for n in range(2)]
    capture = read(sim.pcap([*packets, (1, b"a name query", 53)], **form))
    np.testing.assert_array_equal(capture.csi[..., 0, 0], [csi, csi])
    assert capture.time.tolist() == [0, 0.25]


def test_an_unknown_chip_is_asked_for(read):
    data = sim.pcap([(0, sim.nexmon_payload(values(64), "4339", 0, chip_id=0x1234))])
    with pytest.raises(CaptureError, match=r"unknown Nexmon chip id 0x1234.*--chip"):
        read(data)
    np.testing.assert_array_equal(read(data, chip="BCM4339").csi.ravel(), values(64))
    with pytest.raises(InputError, match="--chip=9999"):
        read(data, chip="9999")


def test_frames_with_one_sequence_number_stay_aligned_after_a_loss(read):
    slots = [(0, 0), (0, 1), (1, 1), (2, 0), (2, 1)]
    capture = read(sim.pcap((t, sim.nexmon_payload(values(64), "4339", 0, core)) for t, core in slots))
    assert capture.measured[..., 0].tolist() == [[True, True], [False, True], [True, True]]


def test_ubilocate_groups_incomplete_frames_across_the_counters_wrap(read):
    csi = values(3, 256, 4, 2)
    slots = [(p, core, stream) for p in range(3) for core in range(4) for stream in range(2) if (p, core) != (1, 0)]
    capture = read(sim.pcap((p, sim.ubilocate_payload(csi[p, :, c, s], 65535 + p, c, s)) for p, c, s in slots))
    csi[1, :, 0] = 0
    np.testing.assert_array_equal(capture.csi * capture.gain[:, None], np.fft.fftshift(csi, axes=1))
    assert np.argwhere(~capture.measured).tolist() == [[1, 0, 0], [1, 0, 1]]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.split("\n", 1)[1],
        lambda text: "\ufeffI (312) wifi: started\r\n" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(" ]", ']"').replace("[", '"[').replace(" ", ","),
        lambda text: "".join(f"{number},{line}" for number, line in enumerate(text.splitlines(keepends=True))),
    ],
)
def test_esp32_as_it_is_saved(read, change):
    csi = values(len(TIME), 64, 1)
    capture = read(change(sim.esp32_log(csi, TIME).decode()).encode())
    np.testing.assert_array_equal(capture.csi[..., 0], csi)
    np.testing.assert_allclose(capture.time, TIME)


def test_esp32_leaves_out_a_garbled_row_and_aligns_subcarrier_orders(read):
    csi = values(64)
    rows = [sim.esp32_row(csi, 0)] * 8 + [sim.esp32_row(csi[1:], 0), sim.esp32_row(np.fft.fftshift(csi), 0, 1)]
    capture = read("".join(rows).encode())
    np.testing.assert_array_equal(capture.csi[..., 0, 0], [csi] * 9)
    assert capture.remarks == ("1 of 10 rows are garbled and were left out",)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (bytes(5000), "all its bytes are zeros"),
        (sim.intel_log(np.zeros((12, 30, 3)), TIME), "CSI values are zeros"),
        (sim.nexmon_pcap(np.zeros((12, 64, 1)), TIME, "4358"), "CSI values are zeros"),
        (sim.esp32_log(np.zeros((12, 64, 1)), TIME), "CSI values are zeros"),
        (sim.intel_record(values(30, 3, 1), 0, ports=(0, 3, 1)), "packet 1 contradicts itself"),
        (sim.intel_record(values(30, 3, 1), 0, ports=(1, 1, 0)), "packet 1 contradicts itself"),
        (sim.pcap([]), "without Nexmon CSI"),
        (sim.pcap([], link_type=127), "link type 127"),
        (sim.pcap([(0, b"")], link_type=127), "link type 127"),
        (sim.pcap([(0, sim.nexmon_payload(values(512), "4339", 0))]), "none of 20, 40 and 80 MHz"),
        (sim.ESP32_HEADER.encode(), "without a row"),
        (sim.ESP32_HEADER.encode("utf-16"), "UTF-16"),
        (b"\x0a\x0d\x0d\x0a" + bytes(30), "pcapng"),
        (gzip.compress(b"csi", mtime=0), "gzip"),
        (b"time,amplitude\n0,1\n", "unknown format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named(read, data, cause):
    with pytest.raises(CaptureError, match=f"capture.bin: .*{cause}"):
        read(data)


def test_what_is_not_a_capture_file_is_refused_unread(tmp_path, read, monkeypatch):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in (("absent.dat", "missing"), ("pipe", "not a file"), (".", "not a file"), ("\ud800", "locale")):
        with pytest.raises(CaptureError, match=cause):
            read_csi(tmp_path / name)
    monkeypatch.setattr(reader, "MAX_CAPTURE_MIB", 0)
    with pytest.raises(CaptureError, match="larger than the limit"):
        read(b"x")


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_anywhere_is_named_or_falls_between_packets(read, kind):
    data = sim.capture_bytes(kind, 1.0, TIME)
    whole, named = read(data), 0
    for length in np.random.default_rng(0).integers(len(data) // 4, len(data), 60):
        try:
            capture = read(data[:length])
        except CaptureError as error:
            assert "cut off inside" in error.cause
            capture, named = read(data[:length], allow_cut_off=True), named + 1
            assert "cut off" in capture.remarks[0]
        count = len(capture.time)
        np.testing.assert_array_equal(capture.csi, whole.csi[:count] * capture.measured[:, None])
    assert named >= 57


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_damage_gives_a_named_error_or_finite_values(read, kind):
    clean, random, refused = sim.capture_bytes(kind, 1.0, TIME), np.random.default_rng(1), 0
    shape = read(clean).csi.shape
    for trial in range(300):
        data = bytearray(clean)
        for _ in range(random.choice([1, 3, 30])):
            at, size = random.integers(min(len(data), random.choice([100, 10**9])) + 1), random.choice([1, 4, 90])
            data[at : at + size] = [random.bytes(size), bytes(size), b"\xff" * size, b"", random.bytes(7)][trial % 5]
        try:
            capture = read(bytes(data), allow_cut_off=trial % 2 == 0)
            assert np.isfinite(capture.csi).all() and np.isfinite(capture.time).all()
            if capture.csi.shape[1:] == shape[1:] and capture.measured.all() and kind in ("intel", "esp32"):
                assert np.isfinite(spectrogram(capture, Recipe()).power).all()
        except CaptureError as error:
            refused += 1
            assert len(error.cause) > 10
    assert 30 < refused < 300
