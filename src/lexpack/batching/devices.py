"""NumPy arrays to torch tensors."""

from collections.abc import Callable
from typing import Any

from lexpack.errors import InputError, quote
from lexpack.runtime.buffers import Array
from lexpack.runtime.extras import require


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
