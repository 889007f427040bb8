"""Fig 4 of Zhu, Wang and Huang (arXiv 1812.11494): the SNR that truncated channel inversion buys with lost entries.

Theirs is the closed form P / (M r^3 E1(g) N0), at the edge of a disc of 100 m, with 0.1 W over M = 1,000 subchannels
and noise of -80 dBm. Ours is read from the error of simulated symbols, which is e^g - 1 + e^2g / SNR.
"""

import numpy as np
import pandas as pd
import scipy.special

from fl_jax import LinkConfig, measure_links
from sweep_jax import grid
from sweep_jax.commands.program import run_program
from sweep_jax.reports.publication import markdown_table

BUDGET = 0.1 / 1000 / 100**3 / 1e-11  # over the noise
TRUNCATED = np.array([0.05, 0.1, 0.2, 0.4])


def table(symbols: int = 10**7) -> pd.DataFrame:
    cutoff = -np.log1p(-TRUNCATED)
    link = LinkConfig(uplink="analog", clients=1, antennas=1, uplink_snr_db=10 * np.log10(BUDGET), realizations=symbols)
    found = measure_links(grid(link, cutoff=cutoff.tolist()))
    noise = found["uplink_variance_measured"].to_numpy() - np.expm1(cutoff)
    columns = {
        "truncated": TRUNCATED,
        "published (dB)": 10 * np.log10(BUDGET / scipy.special.exp1(cutoff)),
        "ours (dB)": 10 * np.log10(np.exp(2 * cutoff) / noise),
        "95% within": 10 * np.log10(1 + 1.96 * found["uplink_variance_standard_error"].to_numpy() / noise),
    }
    return pd.DataFrame(columns).round(3)


if __name__ == "__main__":
    run_program(lambda: print(markdown_table(table())), __doc__)
