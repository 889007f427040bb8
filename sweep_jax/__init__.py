from sweep_jax.errors import InputError

__all__ = ["InputError"]
