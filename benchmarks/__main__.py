"""Runs the suites, each in a process of its own. A suite is a module with a `run(bench)`."""

import argparse
import json
import multiprocessing
import pkgutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import suites
from benchmarks.harness import Bench, run_suite


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--work", type=Path, default=Path("out/benchmarks"), help="for workloads")
    parser.add_argument("--json", type=Path, help="also write the results here")
    parser.add_argument("--tokenizers", help="a folder with the tokenizers to time subwords beside")
    arguments = parser.parse_args()

    arguments.work.mkdir(parents=True, exist_ok=True)
    results, path = [], list(sys.path)
    for name in arguments.only:
        # A spawned process inherits this. Other suites need the tokenizers that transformers pins.
        is_replaced = name == "subwords" and arguments.tokenizers
        sys.path[:] = [arguments.tokenizers, *path] if is_replaced else path
        with (
            tempfile.TemporaryDirectory(dir=arguments.work) as scratch,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
        ):
            folders = (Path(each).resolve() for each in (arguments.data, arguments.work, scratch))
            bench = Bench(*folders, repeats=arguments.repeats)
            results += process.submit(run_suite, name, bench).result()
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
