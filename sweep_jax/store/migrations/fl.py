"""Format 1 of fl-sweep."""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType

import numpy as np

from sweep_jax.store.listing import Row, Run
from sweep_jax.store.migrations.command import BoundCheck, Command, Curves, Model, added_up
from sweep_jax.types import Json


def may_have_test_devices(row: Row) -> bool:
    return bool(row["settings"].get("partition") == "given")


_AFTER_THE_SLOTS = (".state.parts['metrics']", ".state.parts['scheduler']", ".state.channels")
_RENAMED = {"analog": "ergodic_analog", "blind": "ergodic_blind"}  # they drew their own fading

_SINCE = (
    *("downlink_power", "placement", "radius_m", "path_exponent", "subcarriers", "speed_kmh", "carrier_ghz"),
    *("delay_spread_ns", "power_control", "csi_error", "vote_step", "timing", "deadline_seconds", "buffer"),
    *("compute", "compute_seconds", "compute_spread", "compute_watts"),
)
_OF_BOUND = """seed rounds eval_every layout repeats problem learning_rate local_steps clients dynamic_fraction downlink
noise_power pilot_overhead mask fill send scheme channel antennas snr_db allocation pilot_gain dimension smoothness
condition_number heterogeneity gradient_variance start_distance dataset data_dir samples model width partition
dirichlet_alpha batch_size lanczos_steps"""


class Bound(BoundCheck):
    settings = _OF_BOUND
    defaults = MappingProxyType({"pilot_gain": "paper", "allocation": "paper"})


class Sweep(Command):
    unstored = MappingProxyType(
        {"preset": "default", "form": "auto", "metrics": "none", "population": None, "batch_statistics": "shared"}
        | {"loss": "cross_entropy", "schedule": "constant", "client": "sgd", "proximal_weight": 0.1}
        | {"aggregation": "mean", "fading": "rayleigh", "rician_factor": 4.0, "fading_correlation": None}
        | {"path_gain_db": [], "uplink": "perfect", "uplink_snr_db": 20.0, "uplink_channel": "equivalent"}
        | {"cutoff": 0.1, "uplink_rate": 2.0, "compress": "none", "keep_fraction": 0.1, "bits": 4}
        | {"error_feedback": False, "bandwidth_hz": 1e6, "server_watts": 1.0, "device_watts": 0.1}
    )
    defaults = MappingProxyType({"pilot_gain": "paper", "allocation": "paper", "error_feedback": False})

    def data_settings(self, file: Path, is_first_release: bool) -> dict[str, Json]:
        return {
            "data_note": "",
            "sample_kind": "auto",
            "task": None,
            "standardise": True,
            "label_column": "label",
            "client_column": "client",
        }

    def had(self, setting: str) -> bool:
        return super().had(setting) and setting not in _SINCE

    def row(self, row: Row) -> Row:
        settings = super().row(row)["settings"]
        uplink = _RENAMED.get(settings["uplink"], settings["uplink"])
        return {"settings": settings | {"task": settings["task"] or "classification", "uplink": uplink}}

    def hashed(self, values: dict[str, Json]) -> dict[str, Json]:
        then = dict.fromkeys(_RENAMED, "") | {name: old for old, name in _RENAMED.items()}
        return super().hashed(values) | {"uplink": then.get(values["uplink"], values["uplink"])}

    def finished(self, curves: Curves, settings: Mapping[str, Json], classes: Callable[[], float]) -> Curves:
        """The totals over both links counted a perfect uplink as free, and every device at its full power."""
        if settings["uplink"] in _RENAMED.values():
            curves |= {"joules_at_full_power": curves["joules"], "joules": np.nan * curves["joules"]}
        if not np.any(curves.get("uplink_slots", 0) > 0):
            curves |= dict.fromkeys(("total_slots", "seconds", "joules"), np.full(len(curves["slots"]), np.nan))
        return curves | {"downlink_seconds": curves["slots"] / settings["bandwidth_hz"]}

    def place(self, path: str) -> int:
        return next((at for at, start in enumerate(_AFTER_THE_SLOTS, 1) if path.startswith(start)), 0)

    def in_flight(self, curves: Curves, run: Run, state: Model) -> Curves:
        """The first release did not count its one uplink, which carries 32 bits a weight in no time."""
        config, nothing = vars(run.config), 0 * curves["slots"]
        bits = 32 * len(state[".state.theta"]) * config["clients"]
        spent = {"uplink_slots": nothing, "uplink_airtime": nothing, "uplink_bits": nothing + bits}
        curves |= {name: added_up(curves.get(name, mean), run) for name, mean in spent.items()}
        energy = config["server_watts"] * (curves["slots_high"] * 2**24 + curves["slots"])
        energy += config["device_watts"] * curves.pop("uplink_airtime")
        return curves | {
            "joules": energy / (np.nan if config["uplink"] in _RENAMED.values() else config["bandwidth_hz"])
        }
