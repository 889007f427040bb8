"""A slot is a setting whose choices are parts. Built-in parts and a user's own are called in the same way."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from sweep_jax.errors import InputError

P = TypeVar("P")
T = TypeVar("T")


class Label(str):
    """What a result folder stores of a user's own part: its name and version. It cannot be called."""

    def __call__(self, *arguments: object) -> None:
        raise InputError(f"This needs the run's own part {self}, which a result folder does not store. Pass it again.")


class Slot(Mapping[str, P]):
    """The built-in parts of the setting `name`.

    Attributes:
        signature: The protocol, as messages and `--help` show it.
        needs: The attributes that a part must have.
        from_arrays: Makes a part from the path of an .npz file, if the setting takes one.
    """

    def __init__(
        self,
        name: str,
        signature: str,
        built_in: Mapping[str, P],
        needs: tuple[str, ...] = ("__call__",),
        from_arrays: Callable[[str], P] | None = None,
    ) -> None:
        self.name, self.signature, self.needs, self._built_in = name, signature, needs, built_in
        self.from_arrays = from_arrays

    def __getitem__(self, name: str) -> P:
        return self._built_in[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._built_in)

    def __len__(self) -> int:
        return len(self._built_in)

    def part(self, choice: Any) -> P:
        """The part that a setting's value stands for."""
        return self[choice] if type(choice) is str else choice

    def of(self, config: object) -> P:
        return self.part(getattr(config, self.name))

    def call(self, config: object, *arguments: object, **offered: object) -> Any:
        """Call the config's part, which keeps no state."""
        return call(self.of(config), *arguments, config=config, **offered)  # type: ignore[arg-type]

    def module(self, config: object, **offered: object) -> Any:
        """The config's Flax module: the part itself, or what it builds."""
        part = self.of(config)
        return part if is_module(part) else self.call(config, **offered)

    def is_one_of(self, *names: str | None) -> Callable[[object], bool]:
        """A rule for the settings that these built-in parts read. A user's part that takes the config may too."""

        def rule(config: object) -> bool:
            choice = getattr(config, self.name)
            return choice in names if isinstance(choice, str | None) else "config" in asks_for(choice)

        return rule


def is_module(part: object) -> bool:
    return hasattr(part, "apply") and not isinstance(part, type)


def mode_arguments(module: Any, is_training: bool) -> dict[str, Any]:
    """What tells a Flax module whether it is being trained, in whichever of the usual spellings its call takes."""
    spellings = dict.fromkeys(("train", "training", "is_training", "is_train"), is_training)
    spellings |= dict.fromkeys(("deterministic", "inference", "use_running_average"), not is_training)
    return {name: spellings[name] for name in inspect.signature(module.__call__).parameters if name in spellings}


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


def bound(function: Callable[..., T], given: int, **offered: object) -> Callable[..., T]:
    """`function` with those of the offered values that it asks for by name."""
    wanted = {name: offered[name] for name in asks_for(function, given) if name in offered}
    return functools.partial(function, **wanted) if wanted else function


def call(function: Callable[..., T], *arguments: object, **offered: object) -> T:
    return bound(function, len(arguments), **offered)(*arguments)
