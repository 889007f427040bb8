import pytest

from sweep_jax import InputError, ResultWarning
from sweep_jax.commands.flagfile import expand


@pytest.mark.parametrize(
    "text",
    [
        "--out=my runs#2\n--snr_db=-5,0\n--dry_run\n",
        "\ufeff--out=my runs#2\r\n\r\n--snr_db=-5,0\r\n--dry_run",
        "  # a study\n// of SNR\n--out=my runs#2  # kept\n\t--snr_db = -5,0 \n--dry_run\n",
        '--out="my runs#2" --snr_db=-5,0 --dry_run\n',
        "--out 'my runs#2' \\\n  --snr_db -5,0 \\\n  --dry_run\n",
    ],
)
def test_a_flagfile_reads_the_same_however_it_was_typed(tmp_path, text):
    (path := tmp_path / "study.flags").write_bytes(text.encode())
    expected = ["--seed=1", "--out=my runs#2", "--snr_db=-5,0", "--dry_run"]
    assert expand(["--seed=1", f"--flagfile={path}"]) == expand(["--seed=1", "--flagfile", str(path)]) == expected


def test_quotes_keep_a_value_whole(tmp_path):
    (path := tmp_path / "study.flags").write_text('--data_note="made by --widar_dir #2" --seed=1')
    assert expand([f"--flagfile={path}"]) == ["--data_note=made by --widar_dir #2", "--seed=1"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"--seed=1\nrounds=3", "line 2"), ("--seed=1".encode("utf-16"), "UTF-8"), (b"--flagfile=a.flags", "itself")],
)
def test_a_bad_flagfile_is_refused_with_its_cause(tmp_path, monkeypatch, content, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.flags").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.flags.*{cause}"):
        expand(["--flagfile=a.flags"])


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("--out=\u201cmy data.npz\u201d", "my data.npz"),
        ("--out \u2018my data\u2019  # it's mine", "my data"),
        ("\u2013out=\u201erun #2\u201c # kept", "run #2"),
        ("--out=Ann\u2019s  # don't move", "Ann\u2019s"),
    ],
)
def test_a_word_processors_quotes_and_dashes_are_read(tmp_path, line, value):
    (path := tmp_path / "study.flags").write_text(line, encoding="utf-8")
    assert expand([f"--flagfile={path}"]) == [f"--out={value}"]


def test_a_hash_that_may_belong_to_a_value_is_never_cut_in_silence(tmp_path, cases):
    with pytest.raises(InputError, match=r"line 1: '#2' may be a comment or a part of --out"):
        expand([f"--flagfile={cases / 'hash.flags'}"])
    (path := tmp_path / "study.flags").write_text("--out=run # 2\n--fill.weight=1 #best")
    with pytest.warns(ResultWarning, match="'# 2' is taken for a comment"):
        assert expand([f"--flagfile={path}"]) == ["--out=run", "--fill.weight=1"]
