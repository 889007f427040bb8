"""The options that XLA gets on each kind of device."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax

Options = Mapping[str, Any]


class Goals(NamedTuple):
    """What a whole sweep asks of the compiler."""

    fills_cores: bool = False  # its runs keep most of a CPU's cores busy
    repeatable: bool = False


def options_for(platform: str, cpu_options: Options, goals: Goals) -> tuple[Options, Options]:
    """The options that change only speed, and those that a promise depends on."""
    if platform == "cpu":
        # A kernel that is split among busy cores waits for them, which more than halves the speed of small networks.
        whole_kernels = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"} if goals.fills_cores else {}
        return {**cpu_options, **whole_kernels}, {}
    if platform != "gpu":
        return {}, {}
    # Hosts compile different programs, so one that shared its autotuning would wait for the others for ever.
    required: dict[str, bool | int] = {"xla_gpu_shard_autotuning": False}
    if goals.repeatable:  # no atomic sums, and no choice of kernels by timing them
        required |= {"xla_gpu_deterministic_ops": True, "xla_gpu_autotune_level": 0}
    return {}, required


def compile_with(lowered: jax.stages.Lowered, optional: Options, required: Options) -> jax.stages.Compiled:
    """Compile, without just those of the optional options that the installed XLA does not know."""
    try:
        return lowered.compile({**optional, **required})
    except jax.errors.JaxRuntimeError:
        known = {name: value for name, value in optional.items() if _is_known(name, value)}
        if len(known) == len(optional):
            raise
        return lowered.compile({**known, **required})


@functools.cache
def _is_known(name: str, value: Any) -> bool:
    try:
        jax.jit(lambda: 0).lower().compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


def is_out_of_memory(error: BaseException) -> bool:
    """The autotuner reports a failed allocation under a status of its own, so the text is searched too."""
    signs = ("resource_exhausted", "out of memory")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)
