"""crews-prepare: from a list of recordings to a training file."""
