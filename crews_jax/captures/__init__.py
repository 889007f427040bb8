"""From WiFi captures to Doppler spectra and training files."""

from crews_jax.captures.readers.capture import Capture, CaptureError
from crews_jax.captures.readers.reader import read_csi

__all__ = ["Capture", "CaptureError", "read_csi"]
