"""Timing several tools on one job, in turns, and keeping the results."""

import gc
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any


@dataclass
class Bench:
    """What a suite's `run(bench)` is given.

    Attributes:
        data: the folder of public data sets.
        work: where generated workloads are kept between runs.
        scratch: a folder that is deleted after the suite.
        repeats: how many timed runs each tool gets.
    """

    data: Path
    work: Path
    scratch: Path
    repeats: int = 7
    results: list[dict[str, Any]] = field(default_factory=list)

    def fresh_path(self, name: str = "out") -> Path:
        """Return a path in the scratch folder that does not exist yet."""
        return Path(tempfile.mkdtemp(dir=self.scratch)) / name

    def compare(
        self,
        job: str,
        tools: Mapping[str, Callable[[], Any]],
        *,
        check: Callable[[Mapping[str, Any]], None],
        target: float | None = None,
        against: str | None = None,
        setup: Callable[[], None] = lambda: None,
    ) -> dict[str, float]:
        """Time each tool, and report how many times faster lexpack is. Returns the seconds.

        Each tool runs once to warm up, and `check` asserts that those outputs agree. The tools then
        take turns, each for `repeats` runs or 10 seconds, and the median counts. Names that start
        with "lexpack" are ours; the ratio is to the peer named `against`, else to the fastest.
        `setup` runs, untimed, before each round.
        """
        setup()
        check({name: tool() for name, tool in tools.items()})
        runs: dict[str, list[float]] = {name: [] for name in tools}
        for _ in range(self.repeats):
            setup()
            for name, tool in tools.items():
                if sum(runs[name]) < 10:
                    runs[name].append(seconds_of(tool))
        seconds = {name: statistics.median(times) for name, times in runs.items()}
        ours = [name for name in tools if name.startswith("lexpack")]
        peer = against or min((name for name in tools if name not in ours), key=seconds.__getitem__)
        print(job)
        for name, taken in seconds.items():
            verdict = ""
            if name in ours:
                ratio = seconds[peer] / taken
                verdict = f"  {ratio:,.2f}× {peer}"
                if target is not None:
                    verdict += f" (target {target:,g}×: {'met' if ratio >= target else 'MISSED'})"
            print(f"  {name:<34}{taken * 1000:>12,.4f} ms{verdict}", flush=True)
        self.results.append({"job": job, "seconds": seconds, "against": peer, "target": target})
        return seconds

    def record(self, job: str, value: float, unit: str, note: str = "") -> None:
        """Report a figure that has no peer, such as memory or accuracy."""
        print(f"{job}: {value:,.2f} {unit}  {note}".rstrip(), flush=True)
        self.results.append({"job": job, "value": value, "unit": unit, "note": note})

    def score(self, job: str, share: float, target: float, note: str = "") -> None:
        """Report a score from 0 to 1 in percent, beside the least that it should be."""
        verdict = "met" if round(100 * share, 2) >= round(target, 2) else "MISSED"
        self.record(job, 100 * share, "%", f"(target {target:.2f}: {verdict}) {note}")


def run_suite(name: str, bench: Bench) -> list[dict[str, Any]]:
    """Run one suite, and return its results."""
    multiprocessing.set_start_method(None, force=True)  # The platform's default, as users have.
    import_module(f"benchmarks.suites.{name}").run(bench)
    return bench.results


def seconds_of(tool: Callable[[], Any]) -> float:
    """Time one call. Freeing its result is not counted."""
    gc.collect()
    start = time.perf_counter()
    result = tool()
    elapsed = time.perf_counter() - start
    del result
    return elapsed
