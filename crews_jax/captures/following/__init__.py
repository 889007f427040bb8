"""Captures that are still being written, window by window, at a cost that does not grow with their length."""
