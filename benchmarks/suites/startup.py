"""`lexpack compile` into a new cache, then `lexpack predict` of one text as a process.

To compare with another version, set LEXPACK_BASELINE to the `src` folder of its checkout.
"""

import os
import subprocess
import sys
from collections.abc import Mapping
from functools import partial

import lexpack
from benchmarks import workloads
from benchmarks.harness import Bench, seconds_of

# A child inherits the peak memory of its parent, so a small process stands between.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(bench: Bench) -> None:
    news = workloads.news(bench)
    model = lexpack.Classifier.train(news, bench.fresh_path())
    text = workloads.read_rows(news.with_name("test.txt"))[0][0]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(bench.fresh_path())}

    def python(*arguments: object, **settings: str) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, *map(str, arguments)]
        options = {"capture_output": True, "check": True, "encoding": "utf-8"}
        return subprocess.run(command, input=text, env=environment | settings, **options)

    def check(runs: Mapping[str, subprocess.CompletedProcess[str]]) -> None:
        for each in runs.values():
            assert each.stdout.split() == model.predict([text])
        assert "Compiling" not in runs["lexpack"].stderr

    bench.record("lexpack compile", seconds_of(partial(python, "-m", "lexpack", "compile")), "s")
    predict = ("-m", "lexpack", "predict", model.path)
    tools = {"lexpack": partial(python, *predict)}
    job = "predict one text as a process, after lexpack compile"
    if baseline := os.environ.get("LEXPACK_BASELINE"):
        python("-m", "compileall", baseline)  # As pip would have done.
        own = bench.fresh_path()  # It may not open a model of this version.
        python("-m", "lexpack", "train", news, own, PYTHONPATH=baseline)
        tools["the baseline"] = partial(python, *predict[:-1], own, PYTHONPATH=baseline)
        bench.compare(job, tools, check=check, target=1.5)
    else:
        check({"lexpack": tools["lexpack"]()})
        times = sorted(seconds_of(tools["lexpack"]) for _ in range(bench.repeats))
        bench.record(job, times[len(times) // 2], "s")
    kilobytes = int(python("-c", PEAK, sys.executable, *predict).stdout.split()[-1])
    bench.record(f"{job}, peak memory", kilobytes * 1024 / 1e6, "MB")
