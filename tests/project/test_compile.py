"""After `lexpack compile`, nothing compiles, even if the cache is read-only.

If a test here fails for a new kernel or a new mix of argument types, extend `lexpack.precompile`.
"""

import ast
import json
import os
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

import lexpack
from lexpack.sample import SAMPLE
from tests.models.test_hybrid import static_folder
from tests.models.test_neural import tiny_transformer

pytestmark = pytest.mark.slow

PACKAGE, STORED = Path(lexpack.__file__).parent, Path(__file__).parent
NEW = SAMPLE.with_name("new_headlines.txt")
# Runs commands and starts servers in one process. Its last line names what was compiled.
DRIVER = """
import json, sys
import lexpack, lexpack.serve
from lexpack.cli.app import main
from lexpack.runtime.jit import recording

commands, served = json.loads(sys.argv[1])
with recording() as compiled:
    for command in commands:
        try:
            main(command)
        except SystemExit as stop:
            assert not stop.code, command
    for model in served:
        lexpack.serve.create_app(lexpack.Classifier.load(model))
print(json.dumps([each.name for each in compiled]))
"""
# Permissions do not bind root, so the folder is mounted read-only, for that process alone.
MOUNT = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
READ_ONLY = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT]


def installed(home):
    """Copy the package without its cache, so that no kernel of another test is found."""
    shutil.copytree(PACKAGE, home / "lexpack", ignore=shutil.ignore_patterns("__pycache__"))
    return home


def python(home, *arguments, read_only=False, cwd=None):
    """Run Python with the package and every cache in `home`."""
    folders = dict.fromkeys(("PYTHONPATH", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME"), str(home))
    command = [*([*READ_ONLY, home] if read_only else []), sys.executable, *arguments]
    environment = os.environ | folders | {"NUMBA_BOUNDSCHECK": "0"}
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, encoding="utf-8")


def compiled_by(home, commands, served=(), **options):
    words = [list(map(str, command)) for command in commands]
    run = python(home, "-c", DRIVER, json.dumps([words, served]), **options)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """A new installation after `lexpack compile`, and the kernels that this compiled."""
    home = installed(tmp_path_factory.mktemp("home"))
    return home, compiled_by(home, [["compile"]])


@pytest.fixture
def can_mount(tmp_path):
    probe = [*READ_ONLY, tmp_path, "test", "!", "-w", tmp_path]
    if not shutil.which("unshare") or subprocess.run(probe).returncode:
        pytest.skip("a folder cannot be mounted read-only here")


def kernels():
    for path in PACKAGE.rglob("*.py"):
        module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_bytes())):
            if any(ast.unparse(e).endswith("kernel") for e in getattr(node, "decorator_list", ())):
                yield f"{module}.{node.name}"


def test_every_kernel_is_compiled(filled):
    assert set(filled[1]) == set(kernels())


def commands(folder):
    generator = random.Random(0)
    with (folder / "wide.tsv").open("w", encoding="utf-8") as file:
        for row in range(4400):
            words = (f"x{generator.randrange(10**6)}" for _ in range(20))
            print(*words, f"y{row % 1100}\tl{row % 1100}", file=file)
    (folder / "several.txt").write_text("__label__a __label__b one two\n__label__c three\n" * 9)
    (folder / "tagged.conll").write_text("Ann B-PER\nruns O\n\n" * 3)
    (folder / "pairs.csv").write_text("a,b,label\n" + "one,two,x\nthree,four,y\none,two,y\n" * 3)
    (folder / "vectors.txt").write_text("the 0.5 1\nbank 2 3\n")
    bert, static = tiny_transformer(folder / "tiny"), static_folder(folder / "static")
    for name, (source, *options) in {
        "plain": [SAMPLE],
        "char": [SAMPLE, "--tokenizer", "char", "--min-docs", 2],
        "jieba": [SAMPLE, "--tokenizer", "jieba"],
        "wordpiece": [SAMPLE, "--tokenizer", f"hf:{bert}"],
        "wide": ["wide.tsv", "--dev", 0.5, "--test", 0.1],
        "several": ["several.txt"],
    }.items():
        yield "build", source, name, *options
        yield "show", name
        yield "info", name, "--html", "page.html"
        yield "train", name, f"{name}-model", "--epochs", 1
        yield "evaluate", f"{name}-model", name, "--split", "train", "--html", "page.html"
        yield "predict", f"{name}-model", NEW, "--json"
    for name, tokenizer in (("tagged", "word"), ("tagged-pieces", f"hf:{bert}")):
        yield "build", "tagged.conll", name, "--tokenizer", tokenizer
        yield "info", name
    for name in ("FacebookAI/roberta-base", "google-t5/t5-small"):
        with suppress(OSError):  # The hub may be out of reach.
            yield (
                "build",
                SAMPLE,
                name,
                "--tokenizer",
                f"hf:{hf_hub_download(name, 'tokenizer.json')}",
            )
    columns = "--text", "a", "--pair", "b"
    yield "train", "pairs.csv", "pairs", *columns, "--model", "bert", "--pretrained", bert
    yield "evaluate", "pairs", "pairs.csv", "--split", "train", "--html", "page.html"
    yield "predict", "pairs", "pairs.csv"
    yield "vocab", "plain", "vocab.txt", "--namespace", "tokens"
    yield "vectors", "plain", "vectors.txt", "vectors.npz"
    for source, out in (("plain", "a.mm"), ("a.mm", "matrix"), ("matrix", "a.uci")):
        yield "convert", source, out
    yield "convert", "a.uci", "a.low", "--replace-spaces", "_"
    yield "convert", "a.low", "from-low", "--to", "dataset"
    for name, options in {
        "textcnn": ["--model", "textcnn", "--vectors", "vectors.txt"],
        "bert": ["--model", "bert", "--pretrained", bert],
        "hybrid": ["--model", "hybrid", "--pretrained", static],
        "student": ["--teacher", "hybrid", "--unlabelled", NEW, "--balanced"],
    }.items():
        yield "train", SAMPLE, name, "--epochs", 1, *options
        yield "evaluate", name, SAMPLE, "--errors", f"{name}.csv", "--html", "page.html"
        yield "predict", name, SAMPLE / "test.txt", "--out", f"{name}.parquet"
    yield "export", "bert", "exported"
    yield "audit", SAMPLE, "--html", "page.html"
    yield "predict", "plain-model", "wide.tsv", "--out", "wide.csv"
    for stored in ("format-1/fasttext", "format-2/hybrid-transformer"):
        yield "predict", STORED / stored, NEW
    yield ("compile",)


def test_no_command_compiles_once_the_cache_is_read_only(filled, can_mount, tmp_path):
    served = ["plain-model", "wordpiece-model", "wide-model", "hybrid", "bert", "pairs"]
    assert compiled_by(filled[0], commands(tmp_path), served, read_only=True, cwd=tmp_path) == []


def test_with_nowhere_to_write_nothing_promises_reuse(can_mount, tmp_path):
    home = installed(tmp_path)
    run = python(home, "-m", "lexpack", "compile", read_only=True)
    assert run.returncode == 1
    assert "cannot be stored. Set NUMBA_CACHE_DIR" in run.stderr
    run = python(
        home, "-m", "lexpack", "predict", STORED / "format-2/fasttext", NEW, read_only=True
    )
    assert run.returncode == 0
    assert "in every run" in run.stderr
    assert "reuse" not in run.stderr
