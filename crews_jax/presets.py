"""What `--preset` stands for. The manual says on which validation data their values were chosen."""

from collections.abc import Mapping

from sweep_jax.types import Value

PRESETS: dict[str, dict[str, Value]] = {
    "paper": {},
    "strong": {
        "rounds": 8000,
        "eval_every": 2000,
        "learning_rate": 3e-3,
        "encoder": "wide",
        "aggregator": "voting",
        "identity": True,
        "baseline_encoder": "wide",
        "loss": "smoothed",
        "solo_weight": 1.0,
        "input_noise": 0.3,
        "offset_noise": 0.25,
        "gain_noise": 0.1,
        "time_warp": 0.06,
    },
    "motion": {
        "rounds": 1200,
        "eval_every": 400,
        "batch_size": 32,
        "learning_rate": 4e-3,
        "weight_decay": 0.3,
        "encoder": "pooled",
        "aggregator": "wide",
        "loss": "smoothed",
        "input_noise": 0.3,
        "offset_noise": 0.1,
        "gain_noise": 0.1,
        "time_warp": 0.15,
    },
}


def values_of(preset: str, method: Value) -> Mapping[str, Value]:
    """The linear baseline keeps its own training: noise that suits a network costs it several points."""
    return {} if str(method).lower() == "linear" else PRESETS.get(preset, {})
