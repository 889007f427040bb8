"""The settings that the downlink reads, beside those of the physical layer."""

from collections.abc import Callable

from fl_jax.phy.settings import PhySettings


class DownlinkSettings(PhySettings):
    allocation: str | Callable
    pilot_gain: str | Callable
    fading: str | Callable
    reuse_csi: bool
