"""The cache of compiled kernels, across processes."""

import os
import subprocess
import sys

HELPER = """
from lexpack.runtime.kernels import inline

@inline
def innermost():
    return {}
"""
BETWEEN = """
from helper import innermost
from lexpack.runtime.kernels import inline

@inline
def between():
    return innermost()
"""
PROGRAM = """
from between import between
from lexpack.runtime.kernels import kernel

@kernel
def outer():
    return between()

print(outer(), "cached" if outer.stats.cache_hits else "compiled")
"""


def test_a_kernel_is_reused_until_a_helper_in_another_file_is_edited(tmp_path):
    def run(value):
        (tmp_path / "helper.py").write_text(HELPER.format(value))
        command = [sys.executable, "-B", tmp_path / "program.py"]
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, env=environment, text=True).strip()

    (tmp_path / "between.py").write_text(BETWEEN)
    (tmp_path / "program.py").write_text(PROGRAM)
    assert [run(1), run(1), run(2)] == ["1 compiled", "1 cached", "2 compiled"]
