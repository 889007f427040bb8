"""The flags of a recipe: as given for training, and as far as they may change afterwards."""

import dataclasses
from collections.abc import Mapping

from absl import flags

from crews_jax.captures import own_code
from crews_jax.captures.recipe import OWN_CODE, READING, Recipe
from crews_jax.captures.recipes import BUILT_IN, steps_of
from crews_jax.commands.refusals import refuse_given, require_one_value
from crews_jax.inference.predictor import Predictor
from sweep_jax import InputError
from sweep_jax.errors import warn
from sweep_jax.settings import validated
from sweep_jax.types import Value

FLAGS = flags.FLAGS
AT_USE = ("recipe", *READING)
OF_WINDOWS = ("split_seconds", "hop_seconds")


def given_recipe(settings: Mapping[str, list]) -> Recipe:
    require_one_value(settings)
    recipe = validated(Recipe(**{name: values[0] for name, values in settings.items()}))
    if recipe.reader:
        own_code.load(recipe.reader, "reader")
    if recipe.seconds and recipe.split_seconds:
        raise InputError("--seconds and --split_seconds each set the length of a sample; give one.")
    if not recipe.split_seconds:
        refuse_given(["hop_seconds"], "without --split_seconds")
    return recipe


def refuse_unused(recipe: Recipe) -> None:
    refuse_given(steps_of(recipe.recipe).unused, f"with --recipe={recipe.recipe}")


def define_reading_flags() -> None:
    flags.DEFINE_string("recipe", None, "FILE.py:NAME of the recipe, if it is your own.")
    flags.DEFINE_string("reader", None, "FILE.py:NAME of your own reader, from a path to (csi, time).")
    flags.DEFINE_string("chip", None, "The chip of Nexmon captures, if another than in training.")
    flags.DEFINE_string(
        "transmitter", None, "The MAC address whose packets are used, or a list, if not as in training."
    )
    flags.DEFINE_float("packet_hz", None, "Take packets as evenly spaced at this rate, if their clock is of no use.")
    flags.DEFINE_bool("allow_cut_off", None, "Use the whole packets of a capture that ends inside one.")


def define_window_flags() -> None:
    flags.DEFINE_float("split_seconds", None, "Cut long captures into windows as long as a training sample.")
    flags.DEFINE_float("hop_seconds", None, "From the start of one window to the next, if not as in training.")


def with_reading_flags(stored: Recipe) -> Recipe:
    """The `stored` recipe has labels for a user's own code, and only a flag can name a file to run."""
    given = {name: getattr(FLAGS, name) for name in AT_USE if FLAGS[name].present}
    if stored.recipe in BUILT_IN:
        refuse_given(["recipe"], f"here, where the recipe is {stored.recipe}")
    for name in OWN_CODE:
        label = getattr(stored, name)
        if name in given:
            own_code.load(given[name], name)
            if label and own_code.label(given[name], name) != label:
                warn(f"--{name}={given[name]} is not the code that training had, {label}. It must compute the same.")
        elif label and not (name == "recipe" and label in BUILT_IN):
            raise InputError(f"Training has a {name} of your own, {label}. Give it as --{name}=FILE.py:NAME.")
    return validated(dataclasses.replace(stored, **given))


def with_windows(recipe: Recipe, model: Predictor, given: Mapping[str, Value]) -> Recipe:
    """The recipe with --hop_seconds and --split_seconds, whose windows must be about as long as a training sample."""
    if recipe.recipe == "widar":
        refuse_given(given, "with a model of the widar recipe")
    if not (cut := validated(dataclasses.replace(recipe, **given))).split_seconds:
        refuse_given(given, "without --split_seconds")
    elif recipe.span and cut.span != recipe.span:
        raise InputError(f"--split_seconds={cut.span:g}: the frames of every training sample cover {recipe.span:g} s.")
    elif not recipe.span and not (norm := model.norms()[model.receiver_names[0]]).has_length(cut.split_seconds):
        raise InputError(f"--split_seconds={cut.span:g}: no training sample was about as long ({norm.lengths}).")
    return cut
