import pytest

from sweep_jax import InputError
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
