"""Single files that lexpack writes, and archives that it reads."""

import os
import stat
import zipfile

import pytest

import lexpack

posix = pytest.mark.skipif(os.name != "posix", reason="needs named pipes and file modes")


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        lexpack.Vocabulary({"tokens": lexpack.Lexicon(["new"])}).save(pipe, "lines")
        assert reader.read() == b"new\n"
    assert pipe.is_fifo()


@posix
def test_a_private_file_stays_private(tmp_path):
    path = tmp_path / "vocab.json"
    path.touch(0o600)
    lexpack.build(["a"]).vocab.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "a" in lexpack.Vocabulary.load(path)["tokens"]


@pytest.mark.parametrize("change", [{"flag_bits": 1}, {"compress_type": 9}])
def test_a_zip_with_a_password_or_deflate64_is_named(tmp_path, change):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.txt", "text")
        for name, value in change.items():
            setattr(archive.getinfo("a.txt"), name, value)
    with pytest.raises(lexpack.InputError, match=r"a\.zip.*Unpack it"):
        lexpack.build(tmp_path / "a.zip")
