"""CSI that another program has decoded: the arrays of an .npz file, or those that a user's own reader gives."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from crews_jax.captures.readers.capture import Capture, CaptureError
from sweep_jax import InputError
from sweep_jax.store import datafile

_MAX_ANTENNAS = 16


def is_npz(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04") and b".npy" in data[:512]


def read_npz(path: Path) -> Capture:
    try:
        arrays = datafile.read_arrays(path, required=("csi", "time"))
    except InputError as error:
        raise CaptureError(str(error).replace(str(path), "it").removesuffix(".")) from None
    unused = sorted(arrays.keys() - {"csi", "time", "format_version"})
    return decoded(arrays["csi"], arrays["time"], (f"its arrays {', '.join(unused)} are not used",) * bool(unused))


def decoded(csi: ArrayLike, time: ArrayLike, remarks: tuple[str, ...] = ()) -> Capture:
    """From CSI or amplitudes (packet, subcarrier[, antenna[, stream]]), and seconds (packet,) on a shared clock.

    Tools differ in the order of the axes after the first, so the longest is taken for the subcarriers.
    """
    csi, time = np.asarray(csi), np.squeeze(time)
    if time.dtype.kind == "M":
        time = (time - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if time.dtype.kind not in "iuf" or time.ndim != 1 or not time.size or not np.isfinite(time).all():
        raise CaptureError("its time must be a finite number of seconds for each packet")
    if csi.dtype.kind not in "iufc" or not 2 <= csi.ndim <= 4 or len(csi) != len(time) or not csi.size:
        raise CaptureError(
            f"its csi is {csi.dtype} of shape {csi.shape}, and must be numbers of shape (packet, subcarrier) or "
            f"(packet, subcarrier, antenna), with a packet for each of its {len(time):,} times"
        )
    csi = np.moveaxis(csi, 1 + int(np.argmax(csi.shape[1:])), 1).astype(complex)
    csi = csi.reshape(*csi.shape, *[1] * (4 - csi.ndim))
    if max(csi.shape[2:]) > _MAX_ANTENNAS:
        raise CaptureError(f"its csi has {max(csi.shape[2:]):,} antennas or streams, and the limit is {_MAX_ANTENNAS}")
    csi[~np.isfinite(csi)] = 0  # as for a null, or a packet that was not measured
    time, measured = time.astype(float), np.asarray(csi.any(axis=1))
    in_use = np.count_nonzero(csi.any(axis=(2, 3)), axis=0)
    return Capture(
        csi=csi,
        time=time - time.min(),
        origin=float(time.min()),
        clock_is_shared=True,
        format="decoded CSI",
        measured=measured,
        subcarriers=np.arange(csi.shape[1]),
        carries_data=2 * in_use > in_use.max(),
        link=np.zeros(len(csi), int),
        gain=np.ones(measured.shape),
        remarks=remarks,
    )
