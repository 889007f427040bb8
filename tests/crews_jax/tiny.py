"""Small training data, and the default networks written plainly."""

import jax
import numpy as np


def arrays(receivers=3, samples=90, missing=0.0, noise=1.0):
    """Three classes, each a pattern of 5 frames and 4 features that differs by receiver. Missing views are NaN."""
    generator = np.random.default_rng(0)
    label = np.arange(samples) % 3
    patterns = generator.normal(size=(3, receivers, 5, 4))
    x = 40 + 7 * (patterns[label] + noise * generator.normal(size=(samples, receivers, 5, 4)))
    present = generator.random((samples, receivers)) >= missing
    x[~present] = np.nan
    return {"x": x, "label": label, "present": present, "test": np.arange(samples) >= samples // 2}


def random_like(shapes, seed=0):
    generator = np.random.default_rng(seed)
    return jax.tree.map(lambda leaf: generator.normal(0, 0.3, leaf.shape).astype(leaf.dtype), shapes)


def _dense(layer, x):
    return x @ layer["kernel"] + layer["bias"]


def _relu(x):
    return x * (x > 0)


def encode(theta, x):
    """Eq 2, with XLA's own convolution."""
    for name in ("conv_1", "conv_2"):
        taps = theta[name]["taps"]
        kernel = taps["kernel"].reshape(3, x.shape[-1], -1)
        x = jax.lax.conv_general_dilated(x, kernel, (2,), [(1, 1)], dimension_numbers=("NWC", "WIO", "NWC"))
        x = _relu(x + taps["bias"])
    return _dense(theta["linear"], x.reshape(len(x), -1))


def aggregate(phi, z, present):
    """Eq 6, for z (receiver, sample, feature) and `present` (receiver, sample), in NumPy or JAX."""
    elements = _relu(_dense(phi["psi_2"], _relu(_dense(phi["psi_1"], z))))
    pooled = (elements * present[..., None]).sum(axis=0) / present.sum(axis=0).clip(1)[:, None]
    return _dense(phi["phi_2"], _relu(_dense(phi["phi_1"], pooled)))
