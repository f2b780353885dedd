"""`lexpack build` and `lexpack show`."""

import contextlib
import json
import os
import subprocess
import sys

import pytest

import lexpack
from lexpack.sample import SAMPLE


def test_build_reports_on_standard_output_and_notes_on_standard_error(cli, tmp_path):
    code, out, err = cli(
        "build", SAMPLE, tmp_path, "--tokenizer", "char", "--max-size", 50, "--json"
    )
    assert code == 0
    assert json.loads(out)["vocabulary"] == {"tokens": 52, "labels": 4}
    assert json.loads(out)["splits"]["train"]["rows"] == 240
    assert "text from column 0" in err


def test_the_command_and_python_make_the_same_build(cli, tmp_path):
    lexpack.build(SAMPLE, tmp_path, lowercase=True, text=0, min_count=2)
    code, _, err = cli("build", SAMPLE, tmp_path, "--lowercase", "--text", 0, "--min-count", 2)
    assert (code, "reused" in err) == (0, True)
    code, _, err = cli("build", SAMPLE, tmp_path)
    assert (code, "--overwrite" in err) == (1, True)


def test_show_decodes_rows_and_keeps_escapes_from_the_terminal(cli, tmp_path):
    source = {"train": [("a", "x")], "dev": [("中 \x1b[2J", "[red]\x9b"), ("a", "x")]}
    lexpack.build(source, tmp_path, tokenizer="word", count_splits=["train", "dev"])
    _, out, _ = cli("show", tmp_path, "--split", "dev", "--limit", 1, "--json")
    assert json.loads(out) == {"tokens": ["中", "\x1b[2J"], "label": "[red]\x9b"}
    assert cli("show", tmp_path, "--split", "dev").out == "[red]\\u009b\t中 \\u001b[2J\nx\ta\n"
    assert "choose from train, dev" in cli("show", tmp_path, "--split", "test").err


def test_a_config_gives_fields_and_options_and_flags_win(cli, tmp_path):
    (tmp_path / "stop.txt").write_text("the\n")
    (tmp_path / "build.toml").write_text(
        'stop_words = "stop.txt"\nmin_count = 99\nmax_size = {characters = 5}\n'
        '[fields.words]\ntype = "text"\ncharacters = true\n[fields.topic]\ntype = "label"\n'
    )
    config = ("--config", tmp_path / "build.toml")
    assert cli("build", SAMPLE, tmp_path / "out", *config, "--min-count", 1).code == 0
    vocab = lexpack.load(tmp_path / "out").vocab
    assert ("the" in vocab["tokens"], "in" in vocab["tokens"]) == (False, True)
    assert len(vocab["characters"]) == 7


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("max_sise = 3", "no key 'max_sise'; try max_size"),
        ('[fields.a]\ntype = "text"\ntokeniser = "word"', "in fields.a; try tokenizer"),
        ("[fields.a]", "choose from text, label"),
        ("fields = 3", "make it a table"),
        ("max_size = ", "not valid TOML"),
        ('max_size = "many"', "whole number"),
        ('lowercase = "false"', "true or false"),
        ("count_splits = 3", "count_splits"),
        ('[fields.a]\ntype = "text"\nstart = 1', "string"),
        ('[fields.a]\ntype = "text"\ncolumn = 1.5', "column"),
    ],
)
def test_a_mistake_in_a_config_is_named(cli, tmp_path, config, message):
    (tmp_path / "build.toml").write_text(config)
    code, _, err = cli("build", SAMPLE, tmp_path / "out", "--config", tmp_path / "build.toml")
    assert code == 1
    assert message in err


def test_a_missing_path_is_one_message(cli, tmp_path):
    for arguments in (
        ("build", tmp_path / "nothing", tmp_path / "out"),
        ("show", tmp_path / "out"),
    ):
        code, out, err = cli(*arguments)
        assert (code, out, err.count("\n")) == (1, "", 1)


def test_a_missing_extra_gives_its_install_command(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rjieba", None)
    code, _, err = cli("build", SAMPLE, tmp_path / "out", "--tokenizer", "jieba")
    assert code == 1
    assert 'pip install "lexpack[jieba]"' in err


@pytest.mark.parametrize("address", ["", "127.0.0.1", "127.0.0.1:port"])
def test_a_malformed_scheduler_address_is_one_message(cli, tmp_path, address):
    code, _, err = cli("build", SAMPLE, tmp_path, "--scheduler", address)
    assert (code, "tcp://HOST:PORT" in err) == (1, True)


def test_a_pipe_gets_utf_8_whatever_the_code_page(tmp_path):
    lexpack.build(["中"], tmp_path)
    command = [sys.executable, "-m", "lexpack", "show", tmp_path]
    shown = subprocess.check_output(command, env={**os.environ, "PYTHONIOENCODING": "cp1252"})
    assert shown.decode().strip() == "中"


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_progress_bars(tmp_path):
    reader, terminal = os.openpty()
    command = [sys.executable, "-m", "lexpack", "build", SAMPLE, tmp_path]
    shown = b""
    with subprocess.Popen(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}) as child:
        os.close(terminal)
        with contextlib.suppress(OSError):
            while part := os.read(reader, 4096):
                shown += part
    os.close(reader)
    assert child.returncode == 0
    assert b"Reading train" in shown


def test_the_main_job_on_thucnews(cli, tmp_path, real_data):
    import torch

    assert (
        cli(
            "build", real_data / "thucnews", tmp_path, "--tokenizer", "char", "--max-size", 10_000
        ).code
        == 0
    )
    data = lexpack.load(tmp_path)
    assert len(data.vocab["tokens"]) == 4762
    labels = torch.zeros(10, dtype=torch.int64)
    for batch in data["train"].batches(128, max_length=32, shuffle=True, device="cpu"):
        labels += batch["labels"].bincount(minlength=10)
    assert labels.tolist() == [18_000] * 10
