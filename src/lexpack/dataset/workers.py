"""Where a build's tasks run: on threads, on any executor, or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from lexpack.errors import InputError, quote
from lexpack.runtime.parallel import map_ordered, threads

T = TypeVar("T")
R = TypeVar("R")

# A thread's block fits its cache. Another process's must outweigh the cost of sending a task.
THREAD_BLOCK_BYTES = 2**21
PROCESS_BLOCK_BYTES = 2**24


@dataclass(frozen=True)
class Workers:
    """An executor, and how many tasks to keep in its queue if not the usual number."""

    executor: Executor
    ahead: int | None = None

    @property
    def share_memory(self) -> bool:
        return isinstance(self.executor, ThreadPoolExecutor)

    def block_bytes(self, total: int | None) -> int:
        """Return the block size for a split. A small one is cut in eight, to share it evenly."""
        most = THREAD_BLOCK_BYTES if self.share_memory else PROCESS_BLOCK_BYTES
        return most if total is None else min(most, max(total // 8 + 1, most // 8))

    def map(self, task: Callable[[T], R], jobs: Iterable[T]) -> AbstractContextManager[Iterator[R]]:
        """Give the results in order. No task is still running when the block is left."""
        return closing(map_ordered(self.executor, task, jobs, self.ahead))  # type: ignore[type-var]


@contextmanager
def workers_for(executor: Any) -> Iterator[Workers]:
    """Wrap `build`'s `executor` argument. Only a pool that is made here is shut down."""
    if executor is None:
        with threads() as pool:
            yield Workers(pool)
    elif isinstance(executor, Executor):
        yield Workers(executor)
    elif hasattr(executor, "get_executor"):
        ahead = 2 * sum(executor.nthreads().values()) + 1
        yield Workers(executor.get_executor(pure=False), ahead)
    else:
        raise InputError(f"executor is {quote(executor)}; give an Executor or a Dask client.")
