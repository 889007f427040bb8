"""Write a trained run as one program for each receiver and one for the server.

  crews-export --run=results/lab --out=model

model.json, beside them, has the recipe and the names of the receivers and classes.
"""

from absl import flags

from crews_jax.commands import one_run
from crews_jax.inference.export import FORMATS
from sweep_jax import InputError
from sweep_jax.commands.program import run_program

FLAGS = flags.FLAGS


def _export() -> None:
    if not FLAGS.out:
        raise InputError("--out is needed: a new folder for the model.")
    run = one_run.load()
    print(f"Wrote {run.data.receivers} encoders and the server to {run.export(FLAGS.out, FLAGS.format)}.")


def main() -> None:
    one_run.define_flags("The result folder of crews-sweep or crews-server.")
    flags.DEFINE_enum("format", "onnx", FORMATS, "onnx needs no JAX to run; jax takes any model.", case_sensitive=False)
    flags.DEFINE_string("out", None, "A new folder.")
    run_program(_export, __doc__)


if __name__ == "__main__":
    main()
