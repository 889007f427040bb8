"""Looking for the best setting on validation data."""
