"""Additions to the paper's method. Each is off by default."""
