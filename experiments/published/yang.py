"""Fig 5 of Yang, Jiang, Shi and Ding (arXiv 1812.11750): the chance that one beam serves 20 devices well enough.

A draw of h_k ~ CN(0, I) is feasible if max_k |m|^2 / |m . h_k|^2 is at most gamma. Their values were read off the
figure by the AirCompKit project, to 0.03. Each of our draws that counts has a beam that proves it.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy.stats

from fl_jax.uplink.beamforming import best_beam
from sweep_jax.commands.program import run_program
from sweep_jax.reports.publication import markdown_table

DEVICES, DRAWS, ANTENNAS = 20, 2000, range(2, 9)
PUBLISHED = {2: (0, 0.01, 0.10, 0.40, 0.77, 0.92, 0.99), 4: (0.02, 0.28, 0.64, 0.86, 0.99, 1, 1)}  # by gamma in dB


def errors(antennas: int, draws: int) -> np.ndarray:
    """(draw,): the left side of the condition, checked in NumPy."""
    h = np.random.default_rng(antennas).normal(0, 0.5**0.5, (draws, DEVICES, antennas, 2)) @ [1, 1j]
    beams = np.asarray(jax.jit(jax.vmap(best_beam, (0, None)))(h, jnp.ones(DEVICES, bool)))
    return (np.linalg.norm(beams, axis=1) / abs(np.einsum("na,nka->nk", beams, h)).min(axis=1)) ** 2


def table(draws: int = DRAWS) -> pd.DataFrame:
    rows = []
    for at, antennas in enumerate(ANTENNAS):
        found = errors(antennas, draws)
        for gamma_db, theirs in PUBLISHED.items():
            count = np.count_nonzero(found <= 10 ** (gamma_db / 10))
            rows.append(
                (gamma_db, antennas, theirs[at], count / draws, *scipy.stats.binomtest(count, draws).proportion_ci())
            )
    columns = ["gamma (dB)", "antennas", "published", "ours", "95% from", "to"]
    return pd.DataFrame(sorted(rows), columns=columns).round(3)


if __name__ == "__main__":
    run_program(lambda: print(markdown_table(table())), __doc__)
