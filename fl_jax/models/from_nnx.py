"""A Flax NNX module behind the two calls of a Linen module that training makes."""

import dataclasses
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax

from sweep_jax.parts.slots import asks_for, mode_arguments
from sweep_jax.types import PyTree


def is_nnx(part: object) -> bool:
    """An NNX module, or a class or function that asks for `rngs` to build one."""
    nnx = sys.modules.get("flax.nnx")
    return bool(nnx and isinstance(part, nnx.Module)) or (not hasattr(part, "apply") and "rngs" in asks_for(part))


@dataclasses.dataclass(frozen=True)
class FromNNX:
    """`build(rngs)` gives the module. It is built anew in each trace, where its unused first weights cost nothing."""

    build: Callable[[Any], Any]

    def __call__(self, x: jax.Array, train: bool) -> None:
        """Only its signature is read, for the name of the mode."""

    def init_with_output(self, key: jax.Array, x: jax.Array, train: bool) -> tuple[jax.Array, PyTree]:
        variables = self._variables(self._module(key))
        return self.apply(variables, x, train=train), variables

    def apply(
        self,
        variables: PyTree,
        x: jax.Array,
        train: bool,
        rngs: Mapping[str, jax.Array] | None = None,
        mutable: Collection[str] = (),
    ) -> Any:
        from flax import nnx

        module = self._module(rngs["dropout"] if rngs else jax.random.key(0))
        for name, values in variables.items():
            nnx.replace_by_pure_dict(state := nnx.state(module, self._kinds()[name]), values)
            nnx.update(module, state)
        module.train() if train else module.eval()
        logits = module(x, **mode_arguments(module, train))
        return (logits, {name: self._variables(module)[name] for name in mutable}) if mutable else logits

    def _module(self, key: jax.Array) -> Any:
        from flax import nnx

        build_key, stream_key = jax.random.split(key)
        module = nnx.clone(self.build(nnx.Rngs(build_key)))
        streams = nnx.state(module, nnx.RngKey)  # a finished module would otherwise repeat one dropout mask
        keys, structure = jax.tree.flatten(streams)
        fresh = [jax.random.split(jax.random.fold_in(stream_key, n), old.shape) for n, old in enumerate(keys)]
        nnx.update(module, jax.tree.unflatten(structure, fresh))
        return module

    def _kinds(self) -> dict[str, Any]:
        from flax import nnx

        return {"params": nnx.Param, "batch_stats": nnx.BatchStat}

    def _variables(self, module: Any) -> PyTree:
        from flax import nnx

        found = {name: nnx.to_pure_dict(nnx.state(module, kind)) for name, kind in self._kinds().items()}
        return {name: values for name, values in found.items() if values}
