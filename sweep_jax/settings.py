"""Configs: frozen dataclasses whose numbers are batched and whose structure names the compile group."""

import dataclasses
import difflib
import functools
import numbers
import types
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar, dataclass_transform

import jax
import numpy as np

from sweep_jax.errors import InputError
from sweep_jax.parts.slots import Label, Slot, is_module, name_of, without_lists
from sweep_jax.presets import Applied, with_inherited_presets
from sweep_jax.types import Value

T = TypeVar("T")

_CONFIGURABLE = "_has_settings"
_NUMBER_TYPES: dict[str, type] = {"bool": bool, "int": int, "float": float}
_LARGEST = {int: 2**31 - 1, float: float(np.finfo(np.float32).max)}


@dataclasses.dataclass(frozen=True)
class Setting:
    """One field of a config: what `setting` declared, and what its annotation says."""

    name: str
    default: Value
    kind: type  # bool, int, float or str; of the items, for a tuple
    optional: bool
    is_tuple: bool
    help: str = ""
    static: bool = False
    data: bool = False
    choices: Collection[str] | None = None
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None
    used_when: Callable[[Any], bool] | None = None
    names_only: bool = False
    free_text: bool = False

    @property
    def is_leaf(self) -> bool:
        return self.kind in (int, float) and not (self.static or self.data)

    @property
    def limits(self) -> str:
        """The allowed range in words, such as "at least 0 and below 1"."""
        limits = {"at least": self.at_least, "above": self.above, "at most": self.at_most, "below": self.below}
        return " and ".join(f"{words} {limit:,}" for words, limit in limits.items() if limit is not None)

    def cast(self, value: Value) -> Value:
        """Return `value` as the declared type, so that 1, 1.0 and np.float64(1) are one setting, or refuse it."""
        if value is None and self.optional:
            return None
        if self.is_tuple:
            return tuple(self._cast_item(item) for item in np.atleast_1d(np.asarray(value, dtype=object)))
        return self._cast_item(value)

    def refuse(self, value: Value, cause: str) -> InputError:
        return InputError(f"--{self.name}={value}: {cause}.")

    def _cast_item(self, value: Value) -> Value:
        if self.kind is str:
            return self._cast_name(value)
        if self.kind is bool:
            if value not in (True, False):
                raise self.refuse(value, "must be true or false")
            return bool(value)
        return self._cast_number(value)

    def _cast_name(self, value: Value) -> Value:
        if hasattr(value, "__fspath__"):
            value = value.__fspath__()
        if value is None or isinstance(value, numbers.Number):
            raise self.refuse(value, "must be a name")
        if isinstance(value, Label) or (isinstance(value, Applied) and value in (self.choices or ())):
            return value
        if not isinstance(value, str):
            return self._cast_object(value)
        if self.choices is None or value in self.choices:
            return str(value)
        if value.lower() in self.choices:
            return value.lower()
        allowed = ", ".join(self.choices) + (", or FILE.py:NAME" if isinstance(self.choices, Slot) else "")
        raise self.refuse(value, f"unknown name{did_you_mean(value, self.choices)}; use {allowed}")

    def _cast_object(self, value: Value) -> Value:
        name = name_of(value)
        if self.names_only:
            raise self.refuse(name, f"must be one of {', '.join(self.choices or ())}")
        if isinstance(self.choices, Slot) and not self.choices.fits(value):
            raise InputError(f"--{self.name}={name}: this is no such part.\nExpected: {self.choices.signature}")
        if is_configurable(type(value)):
            fields = own_settings(self.name, value).items()
            value = dataclasses.replace(value, **{key: field.cast(getattr(value, key)) for key, field in fields})
        value = without_lists(value)
        try:
            hash(value)
        except TypeError as error:
            raise self.refuse(name, f"an object must be hashable ({error})") from None
        return value

    def _cast_number(self, value: Value) -> int | float:
        if isinstance(value, np.floating):
            value = float(str(value))  # np.float32(0.1) means 0.1, not its float32 neighbour
        if not isinstance(value, numbers.Real) or isinstance(value, bool):
            raise self.refuse(value, "must be a number")
        number: Value = value
        if not abs(number) <= _LARGEST[self.kind]:
            raise self.refuse(value, f"must be a finite number within ±{_LARGEST[self.kind]:.10g}")
        if self.kind is int and number != int(number):
            raise self.refuse(value, "must be a whole number")
        if (
            (self.at_least is not None and number < self.at_least)
            or (self.above is not None and number <= self.above)
            or (self.at_most is not None and number > self.at_most)
            or (self.below is not None and number >= self.below)
        ):
            raise self.refuse(value, f"must be {self.limits}")
        return self.kind(number)


def did_you_mean(word: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" (did you mean {close[0]}?)" if close else ""


def setting(
    default: Value,
    help: str,
    *,
    static: bool = False,
    data: bool = False,
    choices: Collection[str] | None = None,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    used_when: Callable[[Any], bool] | None = None,
    names_only: bool = False,
    free_text: bool = False,
) -> Any:
    """Declare a field of a config, which is also a flag.

    Args:
        default: The value when none is given.
        help: What it means, with the paper's symbol.
        static: The number changes shapes, so each value is compiled apart. Names and booleans are always static.
        data: Only `Algorithm.load` reads it. Data is loaded once for each combination of such settings.
        choices: The names it accepts. A hashable object, or FILE.py:NAME, may stand in for a name.
        at_least: The least value of a number, or of each number in a tuple.
        above: A value that it must exceed.
        at_most: Its greatest value.
        below: A value that it must stay under.
        used_when: Whether a config uses it. If not, it is reset to its default, so runs that differ only in it are
            computed once.
        names_only: No object may stand in for one of the `choices`.
        free_text: A comma in its flag is a part of the text, and makes no axis.

    Examples:
        >>> from sweep_jax import RunConfig, config, setting
        >>> @config
        ... class Mine(RunConfig):
        ...     width: int = setting(8, "Hidden units.", static=True, at_least=1)
        >>> Mine().width
        8
    """
    rules = {"help": help, "static": static, "data": data, "choices": choices, "used_when": used_when}
    rules |= {"names_only": names_only, "free_text": free_text}
    limits = {"at_least": at_least, "above": above, "at_most": at_most, "below": below}
    return dataclasses.field(default=default, metadata={"setting": rules | limits})


def borrowed(config_type: type, name: str, used_when: Callable[[Any], bool] | None = None, **changes: Value) -> Any:
    """Declare a setting as another config does, so that a flag means the same in both commands."""
    field = next(field for field in dataclasses.fields(config_type) if field.name == name)
    rules = field.metadata["setting"] | {"default": field.default, "used_when": used_when}
    return setting(**rules | changes)


def settings_of(config_type: type) -> Mapping[str, Setting]:
    """The settings of a config class by name, in the order of declaration."""
    return _read_settings(config_type)


@functools.cache
def _read_settings(config_type: type) -> Mapping[str, Setting]:
    hints = typing.get_type_hints(config_type)
    settings = {}
    for field in dataclasses.fields(config_type):
        hint = hints[field.name]
        options = typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)
        is_tuple = typing.get_origin(options[0]) is tuple
        first = typing.get_args(options[0])[0] if is_tuple else options[0]
        kind = first if first in (bool, int, float) else str
        rules = field.metadata.get("setting", {})
        settings[field.name] = Setting(field.name, field.default, kind, type(None) in options, is_tuple, **rules)
    return types.MappingProxyType(settings)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def config(cls: type[T]) -> type[T]:
    """Make a class a frozen, keyword-only dataclass and a pytree whose leaves are its and its parts' traced numbers.

    Args:
        cls: A class that extends `RunConfig`, with an annotated `setting` for each field.

    Examples:
        >>> from sweep_jax import RunConfig, config, setting
        >>> @config
        ... class Mine(RunConfig):
        ...     rate: float = setting(0.1, "Step size.", above=0)
        >>> Mine(rate=0.5, seed=3).rate
        0.5
    """
    cls = dataclasses.dataclass(frozen=True, kw_only=True)(cls)
    settings = settings_of(cls).values()
    leaves, others = ([field.name for field in settings if field.is_leaf == wanted] for wanted in (True, False))

    def flatten(instance: T) -> tuple[list[tuple[Any, Any]], Any]:
        parts = tuple(name for name in others if is_configurable(type(getattr(instance, name))))
        static = tuple((name, getattr(instance, name)) for name in others if name not in parts)
        children = [(jax.tree_util.GetAttrKey(name), getattr(instance, name)) for name in (*leaves, *parts)]
        return children, (parts, static)

    def unflatten(structure: Any, children: Any) -> T:
        parts, static = structure
        return cls(**dict(zip((*leaves, *parts), children, strict=True)), **dict(static))

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
    setattr(cls, _CONFIGURABLE, True)
    return with_inherited_presets(cls)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def part(cls: type[T]) -> type[T]:
    """Make a class a part with settings of its own, which are declared as a config's are.

    In the slot `fill`, its setting `weight` is the flag `--fill.weight` and the column `fill.weight`. Its numbers are
    traced, so sweeping them compiles nothing more.

    Args:
        cls: A class with an annotated `setting` for each field, and the methods that its slot calls.

    Examples:
        >>> from sweep_jax import part, setting
        >>> @part
        ... class Decay:
        ...     power: float = setting(1.0, "How fast the step size falls.", at_least=0)
        ...
        ...     def __call__(self, done):
        ...         return (1 - done) ** self.power
        >>> Decay(power=2.0)(0.5)
        0.25
    """
    return config(cls)


def is_configurable(cls: type) -> bool:
    """Whether `config` or `part` made this very class."""
    return _CONFIGURABLE in vars(cls)


def own_settings(slot_name: str, part: Value) -> dict[str, Setting]:
    """By attribute, the settings of a part under their full names. A Flax module's are its numbers, all static."""
    if is_configurable(type(part)):
        fields = list(settings_of(part.__class__).values())
    elif is_module(part) and dataclasses.is_dataclass(part):
        fields = [
            Setting(
                field.name, field.default, kind, False, False, **field.metadata.get("setting", {}) | {"static": True}
            )
            for field in dataclasses.fields(part)
            if (kind := _NUMBER_TYPES.get(getattr(field.type, "__name__", str(field.type))))
            and isinstance(getattr(part, field.name), int | float)
        ]
    else:
        fields = []
    return {field.name: dataclasses.replace(field, name=f"{slot_name}.{field.name}") for field in fields}


def layout_setting() -> str:
    return setting(
        "auto",
        "How work is batched: one item after another (serial), all under vmap (wide), or as suits the device.",
        choices=("auto", "serial", "wide"),
        names_only=True,
    )


@config
class RunConfig:
    """The settings that the engine itself reads. An algorithm's config extends it.

    Attributes:
        seed: Runs with one seed see the same random draws.
        rounds: The number of steps.
        eval_every: The rounds between evaluations.
        target_accuracy: A run ends at the first evaluation whose `test_accuracy` is at least this.
        layout: "serial", "wide", or "auto" for the one that suits the device.

    Examples:
        >>> from sweep_jax import RunConfig
        >>> RunConfig(rounds=5).eval_every
        10
    """

    seed: int = setting(0, "Seed of the run. Runs with one seed see the same random draws.", at_least=0)
    rounds: int = setting(100, "Training rounds (T).", at_least=1, at_most=100_000_000)
    eval_every: int = setting(10, "Rounds between evaluations. The last round is always evaluated.", at_least=1)
    target_accuracy: float | None = setting(
        None, "End a run once its test_accuracy is at least this, and record rounds_to_target.", above=0, at_most=1
    )
    layout: str = layout_setting()


def validated(config: T) -> T:
    """Return the config with each value cast to its declared type, or raise `InputError` naming a bad one."""
    settings = settings_of(type(config))
    return type(config)(**{name: field.cast(getattr(config, name)) for name, field in settings.items()})


def ignored_settings(config: Any) -> list[str]:
    """The settings that have no effect under this config's choices."""
    unreached = config.unreached() if hasattr(config, "unreached") else ()  # by its tree of parts
    settings = settings_of(type(config)).values()
    return [each.name for each in settings if each.name in unreached or (each.used_when and not each.used_when(config))]


def effective(config: T) -> T:
    """Return the config with every ignored setting at its default."""
    settings = settings_of(type(config))
    defaults = {name: settings[name].cast(settings[name].default) for name in ignored_settings(config)}
    return dataclasses.replace(typing.cast(Any, config), **defaults)
