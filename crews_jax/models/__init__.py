"""The encoders and aggregators, and those of the baselines."""
