"""A moving reflector's CSI, and writers of each capture format that share no code with the readers."""

import struct

import numpy as np

WAVELENGTH = 299_792_458 / 5.825e9
CHIP_IDS = {"4339": 0x0001, "43455c0": 0x0065, "4358": 0xDEAD, "4366c0": 0x006A}


def reflector(speed, time, subcarriers=30, antennas=3, seed=0, size=35):
    """Whole-number CSI (packet, subcarrier, antenna) of a path that shortens at `speed` m/s among static ones.

    Each packet has a random phase, phase slope and gain, as on real hardware.
    """
    random = np.random.default_rng(seed)
    wavenumber = 2 * np.pi * (1 / WAVELENGTH + np.linspace(-1e7, 1e7, subcarriers) / 3e8)[:, None]
    lengths = random.uniform(3, 30, (3, antennas))
    static = sum(gain * np.exp(-1j * wavenumber * length) for gain, length in zip((1, 0.3, 0.2), lengths, strict=True))
    moving = 0.12 * np.exp(-1j * wavenumber * (random.uniform(4, 9, antennas) - speed * time[:, None, None]))
    phase, slope, gain = random.uniform(-1, 1, (3, len(time), 1, 1))
    offset = (1 + 0.2 * gain) * np.exp(1j * (np.pi * phase + 0.05 * slope * np.arange(subcarriers)[:, None]))
    csi = (static + moving) * offset
    return np.round(size * (csi + 0.01 * random.normal(size=(*csi.shape, 2)) @ [1, 1j]))


def intel_record(csi, microseconds, ports=(0, 1, 2), rate=0x101):
    """`csi` is (30, chain, stream), and chain j was connected to antenna `ports[j]`."""
    _, chains, streams = csi.shape
    values = np.stack([csi.real, csi.imag], axis=-1).astype(np.int8).reshape(30, -1)
    bits = sum(int.from_bytes(row.tobytes(), "little") << (3 + k * (3 + 8 * len(row))) for k, row in enumerate(values))
    payload = bits.to_bytes(60 * chains * streams + 12, "little")
    selection = sum(port << 2 * chain for chain, port in enumerate(ports))
    header = (microseconds % 2**32, 0, chains, streams, 40, 38, 0, -127, 30, selection, len(payload), rate)
    body = b"\xbb" + struct.pack("<IH2x5BbBBHH", *header) + payload
    return len(body).to_bytes(2) + body


def intel_log(csi, time, start=0):
    return b"".join(intel_record(h[..., None], start + round(t * 1e6)) for h, t in zip(csi, time, strict=True))


def nexmon_words(csi, chip, exponent=0):
    real, imaginary = csi.real.astype(np.int64), csi.imag.astype(np.int64)
    if chip in ("4339", "43455c0"):
        return np.stack([real, imaginary], axis=-1).astype("<i2").tobytes()
    mantissa, low = (9, 5) if chip == "4358" else (12, 6)
    real, imaginary = (np.abs(part) | (part < 0) << (mantissa - 1) for part in (real, imaginary))
    return (real << (low + mantissa) | imaginary << low | exponent % 2**low).astype("<u4").tobytes()


def nexmon_payload(csi, chip, sequence, core=0, stream=0, source=1, chip_id=None, exponent=0, magic=0x11111111):
    header = struct.pack("<I5xBH", magic, source, sequence % 2**16) + bytes([0, stream << 3 | core])
    return header + struct.pack("<HH", 0xE09B, chip_id or CHIP_IDS[chip]) + nexmon_words(csi, chip, exponent)


def ubilocate_payload(csi, counter, core, stream=0):
    header = b"\x11\x11\x0f\x0f" + bytes(8) + struct.pack("<3H", core << 2 | stream, 0xE29B, counter % 2**16)
    return header + nexmon_words(csi, "4366c0") + bytes(128)


def pcap(packets, order="<", nano=False, link_type=1):
    """`packets` holds (seconds, payload) or (seconds, payload, port)."""
    out = [struct.pack(f"{order}IHH8xII", 0xA1B23C4D if nano else 0xA1B2C3D4, 2, 4, 2**18, link_type)]
    for seconds, payload, port in ((*packet, 5500)[:3] for packet in packets):
        link = b"\xff" * 6 + b"NEXMON\x08\x00" if link_type == 1 else bytes(14) + b"\x08\x00"
        frame = link + b"\x45" + bytes(8) + b"\x11" + bytes(10) + struct.pack(">4H", port, port, 0, 0) + payload
        whole, ticks = divmod(round(seconds * (1e9 if nano else 1e6)), 10**9 if nano else 10**6)
        out.append(struct.pack(f"{order}4I", 1_700_000_000 + whole, ticks, len(frame), len(frame)) + frame)
    return b"".join(out)


def nexmon_pcap(csi, time, chip):
    cores = range(csi.shape[2])
    return pcap((t, nexmon_payload(csi[p, :, a], chip, 16 * p, a)) for p, t in enumerate(time) for a in cores)


def ubilocate_pcap(csi, time):
    cores = range(csi.shape[2])
    return pcap((t + 4e-4 * a, ubilocate_payload(csi[p, :, a], p, a)) for p, t in enumerate(time) for a in cores)


ESP32_HEADER = (
    "type,role,mac,rssi,rate,sig_mode,mcs,bandwidth,smoothing,not_sounding,aggregation,stbc,fec_coding,sgi,noise_floor,"
    "ampdu_cnt,channel,secondary_channel,local_timestamp,ant,sig_len,rx_state,real_time_set,real_timestamp,len,CSI_DATA\n"
)


def esp32_row(csi, microseconds, secondary=0):
    values = " ".join(map(str, np.stack([csi.imag, csi.real], axis=-1).astype(int).ravel()))
    fields = f"-50,11,1,0,0,1,1,0,0,0,0,-93,0,6,{secondary},{microseconds},0,101,0,0,1.5,128"
    return f"CSI_DATA,AP,11:22:33:44:55:66,{fields},[{values} ]\n"


def esp32_log(csi, time):
    return (ESP32_HEADER + "".join(esp32_row(h[:, 0], round(t * 1e6)) for h, t in zip(csi, time, strict=True))).encode()


def capture_bytes(kind, speed, time, seed=0):
    if kind == "intel":
        return intel_log(reflector(speed, time, seed=seed), time)
    if kind == "nexmon":
        return nexmon_pcap(reflector(speed, time, 64, 2, seed, size=500), time, "4366c0")
    if kind == "ubilocate":
        return ubilocate_pcap(reflector(speed, time, 256, 4, seed, size=700), time)
    return esp32_log(reflector(speed, time, 64, 1, seed), time)


def write_lab(folder):
    """Eight recordings by two users at two receivers, one capture of them empty. Returns the manifest."""
    time, rows = np.arange(100) / 125, ["recording,receiver,path,label,user"]
    for number in range(8):
        label, speed = ("push", 1.0) if number % 2 else ("pull", -1.0)
        for receiver, (name, share) in enumerate({"door": 1.0, "window": 0.5}.items()):
            data = capture_bytes("intel", speed * share, time, seed=2 * number + receiver)
            (folder / f"{number}-{name}.dat").write_bytes(b"" if (number, name) == (2, "window") else data)
            rows.append(f"take{number},{name},{number}-{name}.dat,{label},{1 + number // 4}")
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")
    return folder / "manifest.csv"


def ticking_log(start, end, counter=0.0, unix=None, hz=20, seed=0):
    """An ESP32 log of the times from `start` to `end`, whose clock is ahead by `counter`.

    Its channel is a function of time alone. It stands still for 30 s, then moves for 30 s, and so on.
    """
    time = np.arange(round(start * hz), round(end * hz)) / hz
    phase = 2 * np.pi * 2.3 * time * (time // 30 % 2)
    values = (
        40 + 15 * np.cos(phase[:, None] + (np.arange(128) + seed) / 9) + np.sin(time[:, None] * 999 + np.arange(128))
    )
    stamps = [""] * len(time) if unix is None else [f",{unix + t:.6f}" for t in time]
    return "".join(
        f"CSI_DATA,AP,02:00:00:00:4f:01,-50,11,1,0,0,1,1,0,0,0,0,-93,0,6,0,{round((t + counter) * 1e6) % 2**32},0,101,"
        f"0,0,0,128,[{' '.join(map(str, row))} ]{stamp}\n"
        for t, row, stamp in zip(time, values.round().astype(int).tolist(), stamps, strict=True)
    ).encode()
