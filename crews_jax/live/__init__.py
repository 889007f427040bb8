"""CREWS on real machines (Section 6): a server and its edges, for training and for serving."""
