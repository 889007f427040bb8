"""The steps of Algorithm 1: batches, the edge, replay, alignment, losses and optimisers."""
