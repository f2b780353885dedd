"""What batches need of torch: tensors and DataLoaders. NumPy's users never import it."""

import functools
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from lexpack.errors import InputError, quote
from lexpack.runtime.buffers import Array
from lexpack.runtime.extras import require

_DATA = "torch.utils.data"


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
