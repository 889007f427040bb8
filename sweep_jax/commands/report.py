"""Tables and plots for a paper, from one or more result folders.

sweep-report results/snr --x=snr_db --panel=pilot_overhead --label=plmf=PLMF --out=paper
sweep-report results/first results/second --target=0.95 --against=slots --compare=scheme=conventional
"""

from collections.abc import Sequence

from absl import flags

from sweep_jax.commands.program import run_program
from sweep_jax.errors import InputError
from sweep_jax.store.results import load_results


def define_flags() -> None:
    flags.DEFINE_string("out", None, "A new folder for the report; by default one under results/.")
    flags.DEFINE_string("metric", None, "What the figures and tables show; by default accuracy.")
    flags.DEFINE_enum("better", None, ("higher", "lower"), "Which way that metric is better, if it is not declared.")
    flags.DEFINE_string("against", "round", "The x-axis of curves, and the unit of the time to target, such as slots.")
    flags.DEFINE_float("target", None, "The metric's value to reach; by default 90% of the best accuracy.")
    flags.DEFINE_string("compare", None, "NAME or NAME=BASELINE: a swept setting whose values are compared in pairs.")
    flags.DEFINE_list("heat_map", None, "X,Y: two swept settings; by default the two with the most values.")
    flags.DEFINE_bool("unfinished", False, "Also show the curves so far of runs that are still training.")
    flags.DEFINE_multi_string("only", [], "NAME=A,B: keep the runs with these values, and those that ignore NAME.")
    flags.DEFINE_string("x", None, "The swept setting along the main figure's x-axis; or round, or a curve like slots.")
    flags.DEFINE_string("panel", None, "A swept setting with a panel, and a block of rows, for each value.")
    flags.DEFINE_list("best", [], "Settings, such as learning_rate, to choose on validation data for each point.")
    flags.DEFINE_bool("one_best", False, "Choose them once for each method, by its mean over the conditions.")
    flags.DEFINE_multi_string("label", [], "NAME=TEXT: your words for a setting, metric or value, or for NAME:VALUE.")
    flags.DEFINE_multi_string("order", [], "NAME=A,B: the first values of a setting.")
    flags.DEFINE_multi_string("scale", [], "NAME=FACTOR: show a metric or setting in another unit.")
    flags.DEFINE_integer("columns", None, "The figure's width in IEEE columns; by default 2 if it has panels.", 1, 2)
    flags.DEFINE_bool("log_x", None, "A logarithmic x-axis; by default if its values span a factor of 30.")
    flags.DEFINE_bool("log_y", False, "A logarithmic y-axis.")
    flags.DEFINE_integer("digits", None, "The table's decimals; by default as the intervals justify.", 0, 12)
    flags.DEFINE_bool("math", False, "Read what labels have between dollar signs as mathematics.")


def report(folders: Sequence[str]) -> None:
    results = load_results(*folders, unfinished=flags.FLAGS.unfinished)
    if not results.sizes["run"]:
        lack = "been evaluated yet" if flags.FLAGS.unfinished else "finished yet"
        advice = " --unfinished shows those in training." * (not flags.FLAGS.unfinished)
        raise InputError(f"No run has {lack} in {', '.join(folders)}.{advice}")

    from sweep_jax.commands.report_files import write_report  # pandas and matplotlib are slow to import

    write_report(results)


def main() -> None:
    define_flags()
    run_program(report, __doc__, takes_arguments=True)


if __name__ == "__main__":
    main()
