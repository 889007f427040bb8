"""A config class as absl flags, each of which takes a comma list."""

import os
import re
from collections.abc import Callable, Iterable, Mapping

from absl import flags

from sweep_jax import user_parts
from sweep_jax.grids import MAX_RUNS, known_setting
from sweep_jax.parts.slots import Slot
from sweep_jax.settings import Setting, settings_of
from sweep_jax.types import Value

FlagValue = str | float | tuple["FlagValue", ...] | None  # one item of a comma list
Axes = Mapping[str, object]  # as `grid` takes them: for each setting a list, a range or one value

_RANGE = re.compile(r"(-?\d+)\.\.(-?\d+)")
_PART_FLAG = re.compile(r"--?((\w+)\.\w+)(?:=|$)")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class _ListParser(flags.ArgumentParser):
    """Marks a flag of numbers or choices, whose value is never free text."""

    def flag_type(self) -> str:
        return "list"


def define_settings(config_type: type) -> Callable[[], dict[str, list]]:
    """Define a flag for each setting. After parsing, the returned function gives the values of those that were set."""
    settings = settings_of(config_type)
    for field in settings.values():
        flag: flags.Flag = flags.Flag(
            flags.ArgumentParser() if field.kind is str and field.choices is None else _ListParser(),
            flags.ArgumentSerializer(),
            field.name,
            flag_text(field.default),
            _help(field),
            boolean=field.kind is bool,
        )
        flags.DEFINE_flag(flag, module_name="settings")

    def read_axes() -> dict[str, list]:
        given = [name for name in settings if flags.FLAGS[name].present]
        axes = {name: parse_axis(settings[name], str(flags.FLAGS[name].value)) for name in given}
        known = settings_with_parts(config_type, axes)
        for name in [name for name in flags.FLAGS if "." in name and name.partition(".")[0] in settings]:
            axes[name] = parse_axis(known_setting(name, known, "this command"), str(flags.FLAGS[name].value))
        return dict(sorted(axes.items(), key=lambda axis: axis[0] == "seed"))  # one setting's seeds stand together

    return read_axes


def settings_with_parts(config_type: type, axes: Mapping[str, Value]) -> dict[str, Setting]:
    """The settings of a config, and those of the parts that the axes name."""
    settings = dict(settings_of(config_type))
    for name in axes.keys() & settings.keys():
        settings |= user_parts.part_settings(name, [user_parts.resolved(settings[name], value) for value in axes[name]])
    return settings


def define_part_flags(arguments: Iterable[str]) -> None:
    """Define each --NAME.SETTING that is given. Which of them exist is known only once the parts are loaded."""
    settings = [flag.name for flag in flags.FLAGS.flags_by_module_dict().get("settings", [])]
    for argument in arguments:
        found = _PART_FLAG.match(argument)
        if found and found[1] not in flags.FLAGS and found[2] in settings:
            flags.DEFINE_string(found[1], None, "A setting of a part.", module_name="settings")


def flag_text(value: object) -> str:
    """One value as it is typed after a flag."""
    if isinstance(value, tuple):
        return ":".join(map(flag_text, value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def axes_as_flags(axes: Axes) -> list[str]:
    """The flags that give these axes."""
    listed = {name: axis if isinstance(axis, list | range) else [axis] for name, axis in axes.items()}
    return [f"--{name}={','.join(map(flag_text, axis))}" for name, axis in listed.items()]


def parse_axis(field: Setting, text: str) -> list[FlagValue]:
    """The values in "0,10,20" or "0..7". One tuple is written "0.9:0.1", or "50..60" for a run of whole numbers."""
    # A file with a comma in its name is one value. Path.exists would raise for a name too long to be a path.
    if field.free_text or (field.kind is str and field.choices is None and "," in text and os.path.exists(text)):  # noqa: PTH110
        return [text]
    items = [item.strip() for item in text.split(",")]
    values: list[FlagValue] = []
    for item in [item for item in items if item] or [""]:
        if field.optional and item.lower() in ("none", ""):
            values.append(None)
        elif field.is_tuple:
            values.append(tuple(value for part in item.split(":") if item for value in _parse_item(field, part)))
        else:
            values.extend(_parse_item(field, item))
    return values


def _parse_item(field: Setting, text: str) -> list[FlagValue]:
    if field.kind is str and not (field.is_tuple and _RANGE.fullmatch(text)):
        return [text]
    if field.kind is bool:
        return [_BOOLEANS.get(text.lower(), text)]
    if ends := _RANGE.fullmatch(text):
        first, last = map(int, ends.groups())
        if not 0 <= last - first < MAX_RUNS:
            raise field.refuse(text, f"a range must rise, and hold at most {MAX_RUNS:,} values")
        return [str(number) if field.kind is str else number for number in range(first, last + 1)]
    try:
        return [int(text) if text.lstrip("-").isdigit() else float(text)]
    except ValueError:
        raise field.refuse(text, "must be a number, a comma list or a range of whole numbers like 0..7") from None


def _help(field: Setting) -> str:
    parts = [field.help]
    if field.choices is not None:
        parts.append(f"One of {', '.join(field.choices)}.")
    if isinstance(field.choices, Slot):
        parts.append(f"Or FILE.py:NAME of your own part: {field.choices.signature}.")
    if field.limits:
        parts.append(f"{field.limits.capitalize()}.")
    if not field.is_leaf:
        parts.append("[static]")
    return " ".join(parts)
