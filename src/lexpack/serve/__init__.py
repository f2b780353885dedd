"""A classifier over HTTP, on Starlette and Uvicorn. It needs the `serve` extra."""

from lexpack.errors import require

require("starlette", "serve")
require("uvicorn", "serve")

from lexpack.serve.app import create_app  # noqa: E402
from lexpack.serve.requests import Limits  # noqa: E402
from lexpack.serve.server import serve  # noqa: E402

__all__ = ["Limits", "create_app", "serve"]
