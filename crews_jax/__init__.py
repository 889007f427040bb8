"""CREWS: collaborative WiFi sensing when receivers' features come late, out of order or not at all."""

from crews_jax.availability import Arrivals
from crews_jax.config import CrewsConfig
from crews_jax.data.views import make_views
from crews_jax.training import CREWS

__all__ = ["CREWS", "Arrivals", "CrewsConfig", "make_views"]
