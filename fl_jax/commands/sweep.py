"""Train a grid of federated runs over a fading downlink.

Example: fl-sweep --scheme=product,conventional --snr_db=0,10,20 --seed=0..2
"""

from fl_jax.training import FL
from sweep_jax.commands.sweep import sweep_command

EXAMPLE = {"fill": ["plmf", "zero"], "pilot_overhead": [0.4], "snr_db": [0, 20], "rounds": [60], "seed": range(3)}


def main() -> None:
    sweep_command(FL, __doc__, example=EXAMPLE)


if __name__ == "__main__":
    main()
