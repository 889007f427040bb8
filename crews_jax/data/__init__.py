"""Training files, traces and the built-in simulator."""
