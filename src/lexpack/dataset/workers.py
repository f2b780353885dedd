"""Where a build's tasks run: on threads, on any executor, or on a Dask cluster."""

from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from typing import Any

from lexpack.errors import InputError, quote
from lexpack.runtime.threads import cores, map_ordered, threads
from lexpack.storage.credentials import WithCredentials
from lexpack.storage.paths import Location
from lexpack.storage.urls import Url

# A thread's block is small, to bound memory. Another process's must outweigh sending a task.
THREAD_BLOCK_BYTES = 2**21
PROCESS_BLOCK_BYTES = 2**24
# A larger block repeats less work on distinct strings. A small split leaves memory for those.
_LARGE_BLOCK_FACTOR, _MOST_BYTES_IN_LARGE_BLOCKS = 3, 2**27
_LEAST_CLUSTER_QUEUE = 16
_MOST_SECONDS_TO_STOP = 60


@dataclass(frozen=True)
class Workers:
    """An executor, the Dask client that it belongs to, and the credentials that tasks need."""

    executor: Executor
    client: Any = None
    tickets: frozenset[str] = frozenset()

    @property
    def share_memory(self) -> bool:
        return isinstance(self.executor, ThreadPoolExecutor)

    @property
    def count(self) -> int:
        """About how many tasks run at once. A cluster may have no workers yet."""
        return cores() if self.client is None else max(self._cluster_threads(), 1)

    def block_bytes(self, total: int | None) -> int:
        """Return a split's block size, for a multiple of eight blocks.

        It ignores the number of cores, so that every machine writes the same shards.
        """
        most = THREAD_BLOCK_BYTES if self.share_memory else PROCESS_BLOCK_BYTES
        if total is None or total > _MOST_BYTES_IN_LARGE_BLOCKS:
            return most
        largest = most * _LARGE_BLOCK_FACTOR if self.share_memory else most
        return max(total // (8 * (total // (8 * largest) + 1)) + 1, most // 8)

    def map[T, R](
        self, task: Callable[[T], R], jobs: Iterable[T]
    ) -> AbstractContextManager[Iterator[R]]:
        """Give the results in order. No task is still running when the block is left."""
        cluster = () if self.client is None else (self._cluster_queue, self._stop_on_cluster)
        task = WithCredentials(task, self.tickets) if self.tickets else task
        return closing(map_ordered(self.executor, task, jobs, *cluster))  # type: ignore[type-var]

    def _cluster_threads(self) -> int:
        return sum(map(int, self.client.nthreads().values()))

    def _cluster_queue(self) -> int:
        """Ask each time, since workers may join during the build. A queue makes a cluster grow."""
        return max(2 * self._cluster_threads() + 1, _LEAST_CLUSTER_QUEUE)

    def _stop_on_cluster(self, futures: Collection[Future[Any]]) -> None:
        """Wait first, since Dask reports a task as cancelled while it still runs."""
        if futures and self.client.status == "running" and self.client.nthreads():
            wait(futures, _MOST_SECONDS_TO_STOP)
        for future in futures:
            future.cancel()


@contextmanager
def workers_for(executor: Any, places: Iterable[Location | None]) -> Iterator[Workers]:
    """Wrap `build`'s `executor` argument. Only a pool that is made here is shut down.

    The workers get any credentials that were in the URLs of `places`, and no others.
    """
    tickets = frozenset(each.ticket for each in places if isinstance(each, Url) and each.ticket)
    if executor is None:
        with threads() as pool:
            yield Workers(pool)
    elif isinstance(executor, Executor):
        yield Workers(executor, None, tickets)
    elif hasattr(executor, "get_executor"):
        yield Workers(executor.get_executor(pure=False), executor, tickets)
    else:
        raise InputError(f"executor is {quote(executor)}; give an Executor or a Dask client.")
