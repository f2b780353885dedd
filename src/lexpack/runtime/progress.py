"""Notes and progress from long jobs. The command line installs a display for both."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

log = logging.getLogger("lexpack")

type Advance = Callable[[int], None]
type Display = Callable[[str, int | None], AbstractContextManager[Advance]]


@contextmanager
def _silent(description: str, total: int | None) -> Iterator[Advance]:
    yield lambda steps: None


display: ContextVar[Display] = ContextVar("display", default=_silent)


def track(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Open a progress bar, and give the function that moves it on by some steps."""
    return display.get()(description, total)
