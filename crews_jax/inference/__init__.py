"""A trained run in use: evaluation, subsets of receivers and export."""
