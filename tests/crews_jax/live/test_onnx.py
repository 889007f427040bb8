"""ONNX export, run by onnxruntime."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from crews_jax import CrewsConfig, TrainedRun, make_views
from crews_jax.inference import predictor
from crews_jax.inference.export import server_inputs
from crews_jax.methods import networks_of
from sweep_jax import InputError
from tests.crews_jax import tiny

pytestmark = pytest.mark.usefixtures("quick_compiles")
ARRAYS = tiny.arrays(receivers=2)
DATA = make_views(**ARRAYS)


class Pooling(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.LayerNorm()(nn.silu(nn.Conv(6, (3,), kernel_dilation=2)(x)))
        x = nn.max_pool(x, (2,), padding="SAME") + nn.avg_pool(nn.elu(x), (2,), padding="SAME")
        return nn.Dense(3)(nn.MultiHeadDotProductAttention(2)(x).mean(axis=1))


class Spectral(nn.Module):
    def __call__(self, x):
        return jnp.abs(jnp.fft.rfft(x, axis=1))


def untrained(**settings):
    config = CrewsConfig(**settings)
    encoder, server, _ = jax.eval_shape(lambda: networks_of(config, DATA).init(jax.random.key(0), 2, DATA.view_shape))
    encoders = jax.tree.map(lambda leaf: np.zeros((2, *leaf.shape), leaf.dtype), encoder.get("params", {}))
    return TrainedRun(config, DATA, tiny.random_like({"encoders": encoders, "server": server.get("params", {})}))


@pytest.mark.parametrize(
    "settings",
    [{"method": name} for name in ("crews", "linear", "onefi", "fewsense", "efficientfi")]
    + [{"preset": "strong", "layout": "wide"}, {"encoder": Pooling(), "identity": True}],
    ids=lambda settings: "-".join(settings) + settings.get("method", ""),
)
def test_onnxruntime_gives_the_runs_own_logits_for_any_number_of_samples(tmp_path, settings):
    run = untrained(**settings)
    model = predictor.of_export(run.export(tmp_path / "model", "onnx"))
    for samples, receivers in ((1, (2,)), (7, (2, 1))):
        arrived = {k: ARRAYS["x"][:samples, k - 1] for k in receivers}
        found = model.fuse(*server_inputs({k: model.encode(k, x) for k, x in arrived.items()}, 2))
        np.testing.assert_allclose(found, expected := run.logits(arrived), atol=1e-4 * np.abs(expected).max())


def test_what_cannot_be_exported_or_opened_is_named(tmp_path):
    with pytest.raises(InputError, match="operation fft"):
        untrained(encoder=Spectral()).export(tmp_path / "model", "onnx")
    folder = untrained().export(tmp_path / "model", "onnx")
    (folder / "encoder_2.onnx").write_bytes((folder / "encoder_1.onnx").read_bytes())
    with pytest.raises(InputError, match=r"encoder_2\.onnx is missing or damaged"):
        predictor.of_export(folder).encode(2, ARRAYS["x"][:1, 1])
