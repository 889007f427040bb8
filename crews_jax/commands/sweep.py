"""Train a grid of runs of CREWS or its baselines, under a network condition.

crews-sweep --dataset=views.npz --method=crews,backbone --condition=loss --drop_rate=0.3,0.5 --seed=0..2
"""

from crews_jax.training import CREWS
from sweep_jax.commands.sweep import sweep_command

EXAMPLE = {
    "method": ["crews", "backbone"],
    "condition": "straggler_reversal",
    "rounds": 600,
    "eval_every": 100,
    "seed": range(3),
}


def main() -> None:
    sweep_command(CREWS, __doc__, example=EXAMPLE)


if __name__ == "__main__":
    main()
