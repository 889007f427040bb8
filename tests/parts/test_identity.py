"""A run's id follows what its own code computes, in one process as across two."""

import dataclasses
import json
import subprocess
import sys
import textwrap

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fl_jax import FL, FLConfig, make_dataset
from sweep_jax import InputError, grid, load_config, load_results, sweep
from sweep_jax.engine.plan import plan_runs
from tests.sweep_jax.toy import TOY, ToyConfig

pytestmark = pytest.mark.usefixtures("quick_compiles")

LABEL = np.arange(60) % 3
DATA = make_dataset(np.random.default_rng(0).normal(size=(60, 4)) + np.eye(4)[LABEL], LABEL)
BASE = FLConfig(clients=4, antennas=2, width=4, rounds=2, eval_every=2)
QUIET = dataclasses.replace(FL, report=lambda *_: None)

# A slot, the code of `part` as a notebook's cell would hold it, and a later cell.
EDITS = {
    "code": ("fill", "part = lambda heard, old: 0.9 * heard.value", "part = lambda heard, old: 0.8 * heard.value"),
    "code of an object's call": (
        "fill",
        "class A:\n def __call__(self, heard, old): return self.f(heard.value)\n def f(self, x): return x\npart = A()",
        "A.f = lambda self, x: 0.8 * x",
    ),
    "helper": ("fill", "def f(x): return 0.9 * x\npart = lambda heard, old: f(heard.value)", "def f(x): return x"),
    "global": ("fill", "W = 0.9\npart = lambda heard, old: W * heard.value", "W = 0.8"),
    "jitted global": ("fill", "W = 0.9\npart = jax.jit(lambda heard, old: W * heard.value)", "W = 0.8"),
    "array": (
        "fill",
        "a = np.ones(5000)\npart = lambda heard, old: heard.value * jnp.asarray(a).mean()",
        "a[99] = 500",
    ),
    "attribute": (
        "fill",
        "class A:\n def f(self, heard, old): return self.w * heard.value\na = A(); a.w = 0.9; part = a.f",
        "a.w = 0.8",
    ),
    "input": ("fill", "I = 0\npart = lambda heard, old: (heard.value, old)[I]", "I = 1"),
    "module's method": (
        "model",
        "class M(nn.Module):\n def act(self, x): return x\n @nn.compact\n"
        " def __call__(self, x): return nn.Dense(3)(self.act(x))\npart = M()",
        "M.act = lambda self, x: jnp.tanh(x)",
    ),
    "gradient rule": (
        "loss",
        "S = 1.0\nf = jax.custom_vjp(lambda x: x); f.defvjp(lambda x: (x, None), lambda _, g: (S * g,))\n"
        "part = lambda logits, label: ((f(logits) - jax.nn.one_hot(label, 3)) ** 2).sum(1)",
        "S = 0.5",
    ),
}


def notebook(cell):
    exec(cell, names := {"jax": jax, "jnp": jnp, "np": np, "nn": nn, "__name__": "notebook"})
    return names


def id_of(**parts):
    return plan_runs(FL, grid(BASE, **parts), DATA)[0].id


@pytest.mark.parametrize("kind", EDITS)
def test_an_edit_gives_a_new_id_label_and_result(kind, tmp_path):
    slot, first, later = EDITS[kind]
    names = notebook(first)
    (before,) = sweep(QUIET, grid(BASE, **{slot: names["part"]}), data=DATA, out=tmp_path)["run_id"].values
    assert id_of(**{slot: names["part"]}) == before == id_of(**{slot: notebook(first)["part"]})
    exec(later, names)
    sweep(QUIET, grid(BASE, **{slot: names["part"]}), data=DATA, out=tmp_path)
    both = load_results(tmp_path)
    assert [len(np.unique(both[name])) for name in ("run_id", slot, "train_loss")] == [2, 2, 2]


def test_two_bound_methods_in_one_sweep_are_two_runs():
    names = notebook(EDITS["attribute"][1] + "; b = A(); b.w = 0.5")
    runs = plan_runs(FL, grid(BASE, fill=[names["a"].f, names["b"].f]), DATA)
    assert len({run.id for run in runs}) == len({run.row()["settings"]["fill"] for run in runs}) == 2


def test_comments_names_of_helpers_the_files_place_and_the_process_change_nothing(tmp_path):
    source = "import jax\n@jax.jit\ndef half(x): return x / 2\ndef rule(heard, old): return half(heard.value + old)\n"
    (tmp_path / "one.py").write_text(source)
    (tmp_path / "two.py").write_text('"""Mine."""\n# A comment.\n\n' + source.replace("half", "halve"))
    script = f"from tests.parts.test_identity import id_of; print(id_of(fill={str(tmp_path / 'two.py:rule')!r}))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == id_of(
        fill=f"{tmp_path}/one.py:rule"
    )
    before = id_of(fill=f"{tmp_path}/one.py:rule")
    (tmp_path / "one.py").write_text(source.replace("/ 2", "/ 3"))
    assert id_of(fill=f"{tmp_path}/one.py:rule") != before


def test_one_version_has_one_label_in_every_group_and_an_edit_in_one_group_is_told_apart(tmp_path):
    names = notebook("W = 0.9\npart = lambda heard, old, config: (W if config.width == 5 else 1) * heard.value")
    runs = plan_runs(FL, grid(BASE, fill=names["part"], width=[4, 5], scheme=["product", "additive"]), DATA)
    assert len({run.row()["settings"]["fill"] for run in runs}) == 1
    for seed, names["W"] in enumerate([0.9, 0.8]):
        sweep(QUIET, grid(BASE, fill=names["part"], width=5, seed=seed), data=DATA, out=tmp_path)
    assert len(set(load_results(tmp_path)["fill"].values)) == 2


@pytest.mark.parametrize("hook", ["step", "finish"])
def test_an_edit_of_ones_own_algorithm_is_a_new_run_under_a_new_label(tmp_path, hook):
    cell = """
        K = 1.0
        def step(config, data, state, key, t): return state, {"train_loss": K}
        def finish(config, data, curves): return {"train_loss": K * curves["train_loss"]}
    """
    names = notebook(textwrap.dedent(cell))
    mine = dataclasses.replace(TOY, report=lambda *_: None, **{hook: names[hook]})
    for names["K"] in (1.0, 1.0, 2.0):
        sweep(mine, [ToyConfig()], out=tmp_path)
    both = load_results(tmp_path)
    assert len(set(both["code"].values)) == both.sizes["run"] == 2
    np.testing.assert_allclose(both["train_loss"][1], 2 * both["train_loss"][0])


def test_opening_a_folder_never_runs_a_file(tmp_path):
    (tmp_path / "mine.py").write_text("import pathlib\npathlib.Path(__file__).with_name('ran').touch()\nrule = 0")
    out = tmp_path / "out"
    (run_id,) = sweep(QUIET, grid(BASE, fill=lambda heard, old: old), data=DATA, out=out)["run_id"].values
    config = load_config(out, run_id, FLConfig)
    assert config.fill.startswith("<lambda>#")
    with pytest.raises(InputError, match="only the label"):
        sweep(FL, [config], data=DATA)
    for stored in (f"{tmp_path}/mine.py:rule", f"{tmp_path}/mine.py:rule#1"):
        manifest = json.loads((out / "manifest.json").read_text())
        manifest["runs"][0]["settings"]["fill"] = stored
        (out / "manifest.json").write_text(json.dumps(manifest))
        with pytest.raises(InputError):
            sweep(FL, [load_config(out, run_id, FLConfig)], data=DATA)
    assert not (tmp_path / "ran").exists()
