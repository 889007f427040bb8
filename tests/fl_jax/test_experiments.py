import numpy as np
import xarray as xr

from experiments.fl import cost


def test_the_saving_is_paired_by_seed_and_says_when_a_run_falls_short():
    curves = {
        "cost": [[0.5, 1], [0.5, 1], [0.625, 1.25], [0.625, 1.25]],
        "test_accuracy": [[0.9, 0.95], [0.8, 0.9], [0.8, 0.9], [0.9, 0.92]],
    }
    settings = {
        "scheme": ["product"] * 2 + ["conventional"] * 2,
        "fill": ["plmf"] * 4,
        "pilot_overhead": [0.2] * 4,
        "seed": [0, 1, 1, 0],
    }
    results = xr.Dataset(
        {name: (("run", "round"), np.array(values)) for name, values in curves.items()},
        {name: ("run", values) for name, values in settings.items()},
    )
    # The savings are 0.125 and 0.25, and t(0.975, 1) = 12.7.
    assert cost.saving(results, 0.2, 0.9) == "0.1875 ± 0.79, which is 20.0% of conventional's slots"
    assert cost.saving(results, 0.2, 0.95) == "3 of 4 runs do not reach 95%"
