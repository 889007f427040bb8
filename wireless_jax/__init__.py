"""Where the installed commands start. It imports no library, so that it is ready before JAX is."""

__version__ = "0.2.0"
