"""A slot is a setting whose choices are parts: a protocol, and the built-in parts that follow it."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

from sweep_jax.errors import InputError


class Label(str):
    """What a result folder stores of a user's own part: its name and version. It cannot be called."""

    def __call__(self, *arguments: object) -> None:
        raise InputError(f"This needs the run's own part {self}, which a result folder does not store. Pass it again.")


class Slot(Mapping[str, Any]):
    """The built-in parts of the setting `name`.

    Attributes:
        protocol: What a part must have, which is abstract there, and what stands for each member that it may lack.
            The first line of its docstring is the signature that messages and `--help` show.
        owner: Who keeps a part's state: the run, or each device. None for a network, whose state is its variables.
        updates_in: The method that may return an `Output`. None for a part that runs inside compiled loops, which
            nothing could leave, and which updates its state in `after_round` instead.
        from_arrays: Makes a part from the path of an .npz file, if the setting takes one.
    """

    def __init__(
        self,
        name: str,
        protocol: type,
        built_in: Mapping[str, object],
        owner: Literal["run", "device"] | None = "run",
        updates_in: str | None = "__call__",
        from_arrays: Callable[[str], object] | None = None,
    ) -> None:
        self.name, self.protocol, self._built_in = name, protocol, built_in
        self.owner, self.updates_in, self.from_arrays = owner, updates_in, from_arrays

    def __getitem__(self, name: str) -> Any:
        return self._built_in[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._built_in)

    def __len__(self) -> int:
        return len(self._built_in)

    @property
    def signature(self) -> str:
        return (self.protocol.__doc__ or "").partition("\n")[0].removesuffix(".")

    @functools.cached_property
    def positional(self) -> set[str]:
        """What the protocol passes to every part, under whatever names the part takes it."""
        return {
            name for member in vars(self.protocol).values() if inspect.isfunction(member) for name in asks_for(member)
        }

    def fits(self, part: object) -> bool:
        return all(hasattr(part, member) for member in getattr(self.protocol, "__abstractmethods__", ()))


def name_of(part: object) -> str:
    return getattr(part, "__name__", type(part).__name__)


def is_module(part: object) -> bool:
    return hasattr(part, "apply") and not isinstance(part, type)


def without_lists(part: Any) -> Any:
    """A Linen module with tuples for its lists, as in `nn.Sequential([...])`, so that it can be hashed."""
    if type(part) in (list, tuple):
        return tuple(map(without_lists, part))
    if not is_module(part) or not dataclasses.is_dataclass(part) or not hasattr(part, "clone"):
        return part
    given = {field.name: getattr(part, field.name) for field in dataclasses.fields(part) if field.init}
    changed = {name: new for name, old in given.items() if name != "parent" and (new := without_lists(old)) is not old}
    return part.clone(**changed) if changed else part


def mode_arguments(module: Callable[..., object], is_training: bool) -> dict[str, Any]:
    """What tells a Flax module whether it is being trained, in whichever of the usual spellings its call takes."""
    spellings = dict.fromkeys(("train", "training", "is_training", "is_train"), is_training)
    spellings |= dict.fromkeys(("deterministic", "inference", "use_running_average"), not is_training)
    return {name: spellings[name] for name in inspect.signature(module).parameters if name in spellings}


def asks_for(function: Any, given: int = 0) -> list[str]:
    """The parameters that still need a value after `given` positional arguments.

    A metaclass such as NNX's hides a class's own behind *args.
    """
    try:
        parameters = list(inspect.signature(function).parameters.values())
        if isinstance(function, type) and parameters and parameters[0].kind is inspect.Parameter.VAR_POSITIONAL:
            parameters = list(inspect.signature(function.__init__).parameters.values())[1:]  # type: ignore[misc]
    except (TypeError, ValueError):
        return []
    positional = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    keyword = [each for each in parameters if each.kind is each.KEYWORD_ONLY]
    return [each.name for each in positional[given:] + keyword if each.default is each.empty]
