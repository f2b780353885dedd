"""Running tasks on an executor, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from typing import Any


def cores() -> int:
    """Return how many cores this process may use."""
    return os.process_cpu_count() or 1


def threads() -> ThreadPoolExecutor:
    """Return a new pool with a thread for each core."""
    return ThreadPoolExecutor(cores(), thread_name_prefix="lexpack")


def cancel_and_wait(futures: Collection[Future[Any]]) -> None:
    """Cancel the tasks that have not begun, and wait for the others."""
    wait([future for future in futures if not future.cancel()])


def map_ordered[T, R](
    executor: Executor,
    function: Callable[[T], R],
    items: Iterable[T],
    ahead: Callable[[], int] = lambda: 2 * cores() + 1,
    stop: Callable[[Collection[Future[Any]]], None] = cancel_and_wait,
) -> Iterator[R]:
    """Yield `function(item)` for each item in order, with at most `ahead()` tasks outstanding.

    Unlike `Executor.map`, it reads `items` lazily. When it raises or is closed, `stop` ends the
    outstanding tasks, so the caller may delete what they wrote.
    """
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) >= ahead():
                yield pending[0].result()
                pending.popleft()
        while pending:
            yield pending[0].result()
            pending.popleft()
    finally:
        stop(pending)


def in_parallel[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield `function(item)` for each item in order, working ahead on every core."""
    with threads() as pool:
        yield from map_ordered(pool, function, items)
