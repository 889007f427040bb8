"""The pass that makes any network fast. It knows operations and their patterns, and never a model."""
