"""What batches need for torch: tensors, and a position that DataLoader workers share.

Users of NumPy alone never import torch.
"""

import ctypes
import functools
import mmap
import os
import sys
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any

from lexpack.errors import InputError, quote, require
from lexpack.runtime.buffers import Array

_DATA = "torch.utils.data"

_MOST_WORKERS = 1024
_BEGUN, _FINISHED = 1, 2


def mover(device: Any) -> Callable[[Array], Any]:
    """Return the function that makes an array a tensor on `device`."""
    torch = require("torch", "torch")
    try:
        target = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"device is {quote(device)}; give one such as 'cpu' or 'cuda'.") from error
    wrap: Callable[[Array], Any] = torch.from_numpy
    if target.type == "cpu":
        return wrap
    if target.type != "cuda":
        return lambda array: wrap(array).to(target)
    if not torch.cuda.is_available():
        raise InputError(f"device is {quote(device)}, but torch finds no CUDA here; use 'cpu'.")
    # torch does not reuse a pinned block until the copy that reads it has finished.
    return lambda array: wrap(array).pin_memory().to(target, non_blocking=True)


def loader_worker() -> Any:
    """Return torch's description of this DataLoader worker, or None. It never imports torch."""
    data = sys.modules.get(_DATA)
    return None if data is None else data.get_worker_info()


@functools.cache
def register_as_iterable_dataset(kind: type) -> None:
    """Make a DataLoader take a class for an `IterableDataset`: now, or once torch is imported.

    Inheriting from it would import torch, which takes seconds.
    """
    if _DATA in sys.modules:
        sys.modules[_DATA].IterableDataset.register(kind)
    elif find_spec("torch"):
        sys.meta_path.insert(0, _RegisteringFinder(kind))


class _RegisteringFinder:
    """Waits for the import of torch's data module, and registers the class once that has run."""

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def find_spec(self, name: str, *unused: Any) -> Any:
        if name != _DATA:
            return None
        sys.meta_path.remove(self)
        spec: Any = find_spec(name)
        execute = spec.loader.exec_module

        def execute_and_register(module: Any) -> None:
            execute(module)
            module.IterableDataset.register(self._kind)

        spec.loader.exec_module = execute_and_register
        return spec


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


_RECORD_SIZE = ctypes.sizeof(_Record)


def _mapped(name: str) -> Any:
    with Path(name).open("r+b") as file:
        return _Record.from_buffer(mmap.mmap(file.fileno(), _RECORD_SIZE))


def _remove(name: str, owner: int) -> None:
    with suppress(OSError):
        if os.getpid() == owner:
            Path(name).unlink()


class Position:
    """A record in shared memory, so that a loop that workers finish moves everyone's epoch on.

    Attributes:
        record: the `seed` and `epoch`; `start`, the batch at which a loop begins; `cursor`, the
            batch that the latest loop has reached; that loop's `loop_epoch` and `loop_start`;
            whether it is run `by_workers`; and which `workers` have begun or finished it.
        mapped: the same, without the check of which process this is. It is for a running loop.
    """

    def __init__(self, content: bytes = b"", shared_file: str | None = None) -> None:
        # A forked worker inherits memory without a name, which needs no /dev/shm.
        self.mapped: Any = _Record.from_buffer(mmap.mmap(-1, _RECORD_SIZE))
        ctypes.memmove(ctypes.byref(self.mapped), content, len(content))
        self._file = shared_file
        self._owner = None if shared_file else os.getpid()

    def __reduce__(self) -> tuple[Any, ...]:
        return Position, (bytes(self.record),)

    def _reduce_for_process(self) -> tuple[Any, ...]:
        """Move the record into a temporary file, which a spawned worker can open."""
        content = bytes(self.record)
        if self._file is None:
            descriptor, self._file = tempfile.mkstemp(prefix="lexpack-")
            weakref.finalize(self, _remove, self._file, os.getpid())
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
            self.mapped = _mapped(self._file)
        return Position, (content, self._file)

    @property
    def record(self) -> Any:
        if self._owner != os.getpid():
            if loader_worker() is None:  # Any other child process goes its own way.
                vars(self).update(vars(Position(bytes(self.mapped))))
            elif self._file is not None:
                self.mapped = _mapped(self._file)
            self._owner = os.getpid()
        return self.mapped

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


ForkingPickler.register(Position, Position._reduce_for_process)
