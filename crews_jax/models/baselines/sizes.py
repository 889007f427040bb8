"""Scaling a published network to smaller inputs."""

NARROWEST = 32  # the width of the CREWS encoder, so that no baseline is given a tighter bottleneck


def scaled(published: int, size: float, at_least: int = NARROWEST) -> int:
    """A layer's width at `--baseline_size`, where 1 gives the published width."""
    return max(round(published * size), min(at_least, published))
