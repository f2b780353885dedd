"""Where a `Batches` stands, shared with the DataLoader workers that hold copies of it."""

import ctypes
import os
import sys
from multiprocessing.context import get_spawning_popen
from multiprocessing.sharedctypes import RawValue
from typing import Any

from lexpack.errors import InputError

_MOST_WORKERS = 1024
_BEGUN, _FINISHED = 1, 2


def loader_worker() -> Any:
    """Return torch's description of this DataLoader worker, or None. It never imports torch."""
    data = sys.modules.get("torch.utils.data")
    return None if data is None else data.get_worker_info()


class _Record(ctypes.Structure):
    _fields_ = (
        ("seed", ctypes.c_uint64),
        ("epoch", ctypes.c_int64),
        ("start", ctypes.c_int64),
        ("cursor", ctypes.c_int64),
        ("loop_epoch", ctypes.c_int64),
        ("loop_start", ctypes.c_int64),
        ("by_workers", ctypes.c_bool),
        ("workers", ctypes.c_uint8 * _MOST_WORKERS),
    )


class Position:
    """A record in shared memory, so that a loop that workers finish moves everyone's epoch on.

    Attributes:
        record: the `seed` and `epoch`; `start`, the batch at which a loop begins; `cursor`, the
            batch that the latest loop has reached; that loop's `loop_epoch` and `loop_start`;
            whether it is run `by_workers`; and which `workers` have begun or finished it.
    """

    def __init__(self, content: bytes = b"") -> None:
        self._record: Any = RawValue(_Record)
        self._owner = os.getpid()
        ctypes.memmove(ctypes.byref(self._record), content, len(content))

    def __reduce__(self) -> tuple[Any, ...]:
        # Only a process that is being started can be handed shared memory. Others get a copy.
        shared = vars(self) if get_spawning_popen() else None
        return Position, (bytes(self.record),), shared

    @property
    def record(self) -> Any:
        if self._owner != os.getpid() and loader_worker() is None:
            # A child process that is no DataLoader worker goes its own way.
            vars(self).update(vars(Position(bytes(self._record))))
        return self._record

    def seek(self, epoch: int, start: int) -> None:
        """Forget the latest loop, and make the next begin at batch `start` of `epoch`."""
        self._move(epoch, start)
        record = self.record
        record.loop_epoch, record.loop_start, record.by_workers = epoch, start, False

    def begin(self, worker: Any) -> tuple[int, int]:
        """Note that a loop begins here or in `worker`, and return its epoch and first batch."""
        record = self.record
        if worker is not None and worker.num_workers > _MOST_WORKERS:
            raise InputError(f"A DataLoader of batches can have at most {_MOST_WORKERS} workers.")
        if worker is None or record.workers[worker.id]:
            self._move(record.epoch, record.start)  # Forget a loop that was abandoned.
        if worker is not None:
            record.workers[worker.id] = _BEGUN
        record.loop_epoch, record.loop_start = record.epoch, record.start
        record.by_workers = worker is not None
        return record.epoch, record.start

    def finish(self, worker: Any, epoch: int) -> None:
        """Note that a loop over `epoch` has run out, and move on once it has in every worker."""
        record = self.record
        if record.epoch != epoch:
            return
        if worker is not None:
            record.workers[worker.id] = _FINISHED
            if set(record.workers[: worker.num_workers]) != {_FINISHED}:
                return
        self._move(epoch + 1, 0)

    def _move(self, epoch: int, start: int) -> None:
        record = self.record
        record.epoch, record.start, record.cursor = epoch, start, start
        record.workers = type(record.workers)()
