"""Runs the suites: each module in `benchmarks/suites` has a `run(bench)`."""

import argparse
import json
import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks import suites
from benchmarks.harness import Bench


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--work", type=Path, default=Path("out/benchmarks"), help="for workloads")
    parser.add_argument("--json", type=Path, help="also write the results here")
    arguments = parser.parse_args()

    arguments.work.mkdir(parents=True, exist_ok=True)
    results = []
    for name in arguments.only:
        with tempfile.TemporaryDirectory(dir=arguments.work) as scratch:
            folders = (Path(each).resolve() for each in (arguments.data, arguments.work, scratch))
            bench = Bench(*folders, repeats=arguments.repeats)
            import_module(f"benchmarks.suites.{name}").run(bench)
            results += bench.results
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
