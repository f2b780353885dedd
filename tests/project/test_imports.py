"""What importing costs: heavy libraries load only when they are needed."""

import inspect
import subprocess
import sys

import pytest

import lexpack

BUILD = "from lexpack.sample import SAMPLE; list(lexpack.build(SAMPLE, 'o')['train'].batches(8))"
HELP = "from lexpack.cli.app import app; app(['--help'], standalone_mode=False)"


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("pass", {"numba", "numpy", "pyarrow", "scipy", "torch"}),
        (HELP, {"numba", "numpy", "pyarrow", "scipy", "torch"}),
        (BUILD, {"pandas", "pyarrow.compute", "scipy.sparse", "tokenizers", "torch"}),
    ],
    ids=["import", "help", "build"],
)
def test_heavy_libraries_stay_unloaded(code, unwanted, tmp_path):
    command = [sys.executable, "-c", f"import sys, lexpack; {code}; print(*sys.modules)"]
    loaded = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not unwanted.intersection(loaded.stdout.split())


def test_every_public_name_is_there_and_documented():
    assert all(getattr(lexpack, name).__doc__ for name in lexpack.__all__)
    assert not hasattr(lexpack, "no_such_name")


def test_every_public_function_has_a_signature():
    """An annotation that names something imported only for mypy would make this raise."""
    for thing in (getattr(lexpack, name) for name in lexpack.__all__):
        members = vars(thing).values() if isinstance(thing, type) else [thing]
        for function in filter(inspect.isfunction, (getattr(e, "__func__", e) for e in members)):
            assert str(inspect.signature(function)).startswith("(")
