"""The cache of compiled kernels, across processes."""

import os
import subprocess
import sys

import numba
import pytest
from numba.experimental import jitclass

import lexpack

pytestmark = pytest.mark.slow

HELPER = """
from lexpack.runtime.jit import inline

@inline
def innermost():
    return {}
"""
BETWEEN = """
import constants
from constants import STEP
from helper import innermost
from lexpack.runtime.jit import inline

@inline
def between():
    return innermost() + STEP + constants.OTHER
"""
PROGRAM = """
from between import between
from lexpack.runtime.jit import kernel

@kernel
def outer():
    return between()

print(outer(), "cached" if outer.stats.cache_hits else "compiled")
"""


@pytest.fixture
def run(tmp_path):
    def run(value, step=0, other=0, before=""):
        (tmp_path / "helper.py").write_text(HELPER.format(value))
        (tmp_path / "constants.py").write_text(f"STEP, OTHER = {step}, {other}")
        command = [sys.executable, "-B", "-c", f"{before}\nimport program"]
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    (tmp_path / "between.py").write_text(BETWEEN)
    (tmp_path / "program.py").write_text(PROGRAM)
    return run


def test_a_kernel_is_reused_until_a_helper_or_constant_in_another_file_is_edited(run):
    assert [run(1), run(1), run(2)] == ["1 compiled", "1 cached", "2 compiled"]
    assert [run(2, step=1), run(2, step=1, other=1)] == ["3 compiled", "4 compiled"]


@pytest.mark.parametrize(("pattern", "kept"), [("*.nbi", 0), ("*.nbi", 40), ("*.nbc", 500)])
def test_a_damaged_cache_is_written_again(run, tmp_path, pattern, kept):
    run(1)
    (path,) = (tmp_path / "cache").rglob(pattern)
    path.write_bytes(path.read_bytes()[:kept])
    assert [run(1), run(1)] == ["1 compiled", "1 cached"]


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files")
def test_a_failed_write_stops_nothing_and_leaves_no_stale_kernel(run, tmp_path):
    run(1)
    (index,) = (tmp_path / "cache").rglob("*.nbi")
    limit = index.stat().st_size + 100
    index.unlink()  # The next index is then written, and names the file of the first kernel.
    full_disk = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"
    assert [run(2, before=full_disk), run(2)] == ["2 compiled", "2 compiled"]


def test_other_numba_code_in_the_process_still_works():
    lexpack.build(["a b"])

    @jitclass([("value", numba.int64)])
    class Box:
        def __init__(self, value):
            self.value = value

    assert Box(3).value == 3
