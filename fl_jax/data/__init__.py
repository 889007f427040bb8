"""Data sets for federated classification."""
