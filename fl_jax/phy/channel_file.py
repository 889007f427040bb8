"""A user's own channel coefficients, from a measurement or from another simulator."""

import dataclasses
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from sweep_jax import InputError
from sweep_jax.identity import fingerprint
from sweep_jax.store.data_checks import unread_arrays
from sweep_jax.store.datafile import read_arrays, require_finite

MAX_COEFFICIENTS = 2**25  # they become a constant of the compiled program, of 256 MiB
_USUAL_POWER = (0.1, 10)


@dataclasses.dataclass(frozen=True)
class ChannelFile:
    """Round t opens with the channels h[t]. A dynamic device's later blocks take the entries that follow, in a ring."""

    h: np.ndarray = dataclasses.field(compare=False)  # complex (time, device, antenna)
    digest: str
    file_name: str
    warnings: tuple[str, ...]

    @property
    def __name__(self) -> str:
        """How results label it."""
        return self.file_name

    def __call__(self, key: jax.Array, antennas: int, device: jax.Array, t: jax.Array) -> jax.Array:
        return self.channels(key, jnp.zeros(1, int), antennas, device, t)[0]

    def channels(self, key: jax.Array, numbers: jax.Array, antennas: int, device: jax.Array, t: jax.Array) -> jax.Array:
        if antennas != self.h.shape[2]:
            raise InputError(
                f"--antennas={antennas}, but {self.__name__} has {self.h.shape[2]}: h is (time, device, antenna)"
            )
        return jnp.asarray(self.h)[(t + numbers) % len(self.h), device]


def read_channels(path: str) -> ChannelFile:
    """Read the array `h`, (time, device, antenna), or (time, device) for one antenna."""
    arrays = read_arrays(path, required=("h",))
    h = arrays["h"][..., None] if arrays["h"].ndim == 2 else arrays["h"]
    if h.ndim != 3 or not 0 < h.size <= MAX_COEFFICIENTS:
        raise InputError(
            f"{path}: h has shape {h.shape}; it must be (time, device, antenna), of up to {MAX_COEFFICIENTS:,} values."
        )
    require_finite(np.abs(h) if h.dtype.kind == "c" else h, f"{path}: h")
    warnings = unread_arrays(arrays, ["h"], path, splits=False)
    if not _USUAL_POWER[0] < (power := np.mean(np.abs(h.astype(complex)) ** 2)) < _USUAL_POWER[1]:
        warnings.append(
            f"{path}: h has a mean power of {power:.3g}, while the SNRs and the estimators assume 1. Scale it, "
            "and give path loss with --path_gain_db."
        )
    h = h.astype(np.complex64)
    return ChannelFile(h, fingerprint(h), Path(path).name, tuple(warnings))
