import jax
import pytest


@pytest.fixture(scope="module")
def quick_compiles():
    """For tests of tiny runs, whose time is all in the compiler's optimisations. It reaches their subprocesses too."""
    before = jax.config.read("jax_disable_most_optimizations")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
        jax.config.update("jax_disable_most_optimizations", True)
        yield
    jax.config.update("jax_disable_most_optimizations", before)
