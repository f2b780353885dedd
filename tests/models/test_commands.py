import gzip
import io
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import lexpack
from lexpack.sample import SAMPLE

ROWS = [("a cat purrs", "猫"), ("the cat naps", "猫"), ("狗在叫", "dog\x1b[0m")] * 5
DOG = "dog\\u001b[0m"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return lexpack.Classifier.train(ROWS, tmp_path_factory.mktemp("commands") / "model").path


class Trickle:
    """Standard input that arrives a byte at a time."""

    def __init__(self, content):
        self.buffer, self._rest = self, io.BytesIO(content)

    def read1(self, size):
        return self._rest.read(1)


def test_train_then_evaluate(cli, tmp_path):
    trained = cli("train", SAMPLE, tmp_path, "--json")
    report = json.loads(cli("evaluate", tmp_path, SAMPLE, "--json").out)
    assert report["accuracy"] == json.loads(trained.out)["accuracy"]["test"]
    assert sum(map(sum, report["confusion"])) == report["rows"] == 40
    printed = cli("evaluate", tmp_path, SAMPLE / "test.txt").out
    assert f"Accuracy: {report['accuracy']:.2%}" in printed
    assert all(printed.count(label) == 3 for label in report["labels"])

    assert "--overwrite" in cli("train", SAMPLE, tmp_path).err
    assert "Accuracy on dev" in cli("train", SAMPLE, tmp_path, "--overwrite", "--epochs", 2).out


def test_mistakes_get_one_message(cli, model, tmp_path):
    cli("build", SAMPLE, tmp_path / "data")
    for arguments, message in [
        (("train", SAMPLE, tmp_path / "new", "--batch-size", 8), "does not take --batch-size"),
        (("train", tmp_path / "data", tmp_path / "data"), "holds a lexpack dataset"),
        (("evaluate", model, tmp_path / "data"), "another vocabulary"),
        (("evaluate", tmp_path / "data", model), "not a model"),
        (("evaluate", model, SAMPLE, "--split", "all"), "choose from train"),
        (("predict", model, tmp_path / "nothing"), "does not exist"),
        (("predict", model, SAMPLE / "dev.txt", "--encoding", "klingon"), "klingon"),
    ]:
        run = cli(*arguments)
        assert (run.code, run.out) == (1, "")
        assert message in run.err


def test_a_refused_dataset_is_told_how_it_differs(cli, tmp_path):
    cli("build", SAMPLE, tmp_path / "data")
    cli("train", SAMPLE, tmp_path / "model")
    message = cli("evaluate", tmp_path / "model", tmp_path / "data").err
    assert re.search("it has .* basic tokens with case kept, and the model .* lower case", message)


@pytest.mark.parametrize(
    ("name", "extra"), [("textcnn", "torch"), ("bert", "bert"), ("hybrid", "bert")]
)
def test_a_missing_extra_is_named_whole(name, extra, tmp_path):
    hidden = "import sys; sys.modules.update(torch=None, huggingface_hub=None)"
    code = f"{hidden}; from lexpack.cli.app import main; main()"
    command = [sys.executable, "-c", code, "train", SAMPLE, tmp_path, "--model", name]
    error = subprocess.run(command, capture_output=True, text=True).stderr
    assert error.endswith(f'This needs torch. Install it with: pip install "lexpack[{extra}]"\n')


def test_any_model_runs_on_the_cpu(cli, model, tmp_path):
    (tmp_path / "texts.csv").write_text("cat\n")
    run = cli("predict", model, tmp_path / "texts.csv", "--device", "cpu")
    assert run.out == "猫\n"
    assert cli("predict", model, tmp_path / "texts.csv", "--device", "cuda").code == 1


def test_many_labels_get_a_list_of_confusions(cli, tmp_path):
    (tmp_path / "rows.tsv").write_text(
        "".join(f"some text {n // 2}\t{n % 40}\n" for n in range(120))
    )
    cli("train", tmp_path / "rows.tsv", tmp_path / "model")
    printed = cli("evaluate", tmp_path / "model", tmp_path / "rows.tsv", "--split", "train").out
    assert "Commonest confusions" in printed


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ("狗在叫\r\rcat\r", [DOG, "猫", "猫"]),
        ("\n\n", ["猫", "猫"]),
        ("狗在叫\n\ncat\n", [DOG, "猫", "猫"]),
        ("\ufeff狗在叫\r\n \r\n狗在叫", [DOG, "猫", DOG]),
        ("狗\u2028在\x85叫\x0c\r\0\n", [DOG]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "utf-16"])
def test_one_answer_for_each_line(cli, model, tmp_path, monkeypatch, text, expected, encoding):
    (tmp_path / "texts.gz").write_bytes(gzip.compress(text.encode(encoding)))
    monkeypatch.setattr(sys, "stdin", Trickle(text.encode(encoding)))
    for file in ([tmp_path / "texts.gz"], []):
        assert cli("predict", model, *file, "--encoding", encoding).out.splitlines() == expected


def test_a_wrong_encoding_names_the_line(cli, model, tmp_path):
    (tmp_path / "texts").write_bytes("cat\ncat\n狗在叫\n".encode("gbk"))
    run = cli("predict", model, tmp_path / "texts")
    assert run.code == 1
    assert "line 3" in run.err
    assert "--encoding" in run.err


def test_closed_standard_input(cli, model, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert "Standard input is closed" in cli("predict", model).err


def test_top_k_and_json(cli, model, tmp_path):
    (tmp_path / "texts").write_text("\n")
    arguments = ("predict", model, tmp_path / "texts")
    assert cli(*arguments, "--top-k", 5).out == f"猫\t0.6667\t{DOG}\t0.3333\n"
    assert json.loads(cli(*arguments, "--json").out) == {"label": "猫", "probability": 0.666667}
    assert json.loads(cli(*arguments, "--json", "--top-k", 2).out)["labels"] == ["猫", ROWS[2][1]]


def test_multi_label(cli, tmp_path):
    rows, texts, model = tmp_path / "rows.txt", tmp_path / "texts", tmp_path / "model"
    rows.write_text("__label__a __label__b x y\n__label__c z\n" * 20)
    texts.write_text("x y\nz\n")
    assert cli("train", rows, model).code == 0
    assert cli("predict", model, texts).out == "a\tb\nc\n"
    assert json.loads(cli("predict", model, texts, "--json").out.split("\n")[1])["labels"] == ["c"]
    assert "Precision at 1: 100.00%" in cli("evaluate", model, rows, "--split", "train").out


def test_each_line_on_a_pipe_is_answered_before_the_next(model):
    command = [sys.executable, "-m", "lexpack", "predict", model]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, **pipes) as process, ThreadPoolExecutor() as reader:
        try:
            for text, expected in [("狗在叫", DOG), ("", "猫")]:
                print(text, file=process.stdin, flush=True)
                assert reader.submit(process.stdout.readline).result(120) == f"{expected}\n"
        finally:
            process.stdin.close()
    assert process.returncode == 0


@pytest.mark.slow
def test_a_command_that_loads_torch_ends_quietly(tmp_path):
    command = [sys.executable, "-m", "lexpack", "train", SAMPLE, tmp_path, "--model", "textcnn"]
    run = subprocess.run([*command, "--epochs", "1"], capture_output=True, text=True, check=True)
    assert "leaked" not in run.stderr
