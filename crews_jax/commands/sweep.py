"""Train a grid of runs of CREWS or its baselines, under a network condition.

crews-sweep --dataset=views.npz --method=crews,backbone --condition=loss --drop_rate=0.3,0.5 --seed=0..2
"""

from crews_jax.training import CREWS
from sweep_jax.commands.sweep import sweep_command

# Fewer and fewer of six receivers arrive. Drop rates are numbers, so the whole grid compiles once.
EXAMPLE = {"condition": "loss", "drop_rate": [0.0, 0.5, 0.8], "rounds": 1000, "eval_every": 200, "seed": range(3)}


def main() -> None:
    sweep_command(CREWS, __doc__, example=EXAMPLE)


if __name__ == "__main__":
    main()
