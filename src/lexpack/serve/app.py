"""The ASGI application: its routes, and which thread does the work of a request."""

import ipaddress
import traceback
from asyncio import get_running_loop
from collections.abc import Awaitable, Callable, Collection, Mapping
from concurrent.futures import Executor
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from lexpack.errors import InputError, quote
from lexpack.models.classifier import Classifier
from lexpack.models.replies import explanation_reply, quick_replier, replies
from lexpack.runtime.progress import log
from lexpack.runtime.threads import threads
from lexpack.serve.requests import Limits, read_body, to_explain, to_predict
from lexpack.storage.tables import json_text

type _Endpoint = Callable[[Request], Awaitable[Response]]

_SMALL_BYTES, _SMALL_TEXTS = 4096, 8
_PAGE_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
}


def create_app(
    model: Classifier, *, limits: Limits | None = None, allowed_hosts: Collection[str] = ()
) -> Starlette:
    """Return an ASGI application for a model, once the model has answered each kind of request.

    It logs no texts and sends no CORS headers.

    Args:
        model: any classifier.
        limits: by default those of `Limits`.
        allowed_hosts: names that a request's Host may have, besides `localhost` and IP addresses.
            `"*"` allows all. Without this check, a web page could reach a server on the user's own
            machine by pointing its name at 127.0.0.1, which is called DNS rebinding.
    """
    service = _Service(model, limits or Limits())
    service.warm_up()
    names = [allowed_hosts] if isinstance(allowed_hosts, str) else allowed_hosts
    hosts = frozenset({"localhost", *map(str.lower, names)})
    endpoints: list[tuple[str, str, _Endpoint]] = [
        ("POST", "/predict", service.predict),
        ("POST", "/explain", service.explain),
        ("GET", "/health", service.health),
        *(("GET", path, _page_file(*file)) for path, file in _PAGE_FILES.items()),
    ]
    routes = [Route(path, _guarded(each, hosts), methods=[verb]) for verb, path, each in endpoints]
    return Starlette(routes=routes, exception_handlers={HTTPException: _refusal})


class _Service:
    """Answers requests, so that a slow one does not hold up the others.

    One short text for the default model is answered at once, on the event loop. Other small
    requests and large ones have separate threads. Both pools are small, which bounds the memory.
    """

    def __init__(self, model: Classifier, limits: Limits) -> None:
        self._model, self._limits = model, limits
        self._has_pairs = model.encoder.text.pair is not None
        self._quick_reply = quick_replier(model)
        self._small, self._large = threads(), threads()

    def warm_up(self) -> None:
        """Load the kernels and tables that one text, several texts and a long text need."""
        text = "Warm up, 预热。"
        short, empty, long = ((e, e) if self._has_pairs else e for e in (text, "", text * 4000))
        for texts in ([short], [short, empty], [long], [long, empty]):
            replies(self._model, texts, 2)
        explanation_reply(self._model, short, None)

    async def predict(self, request: Request) -> Response:
        body = await read_body(request, self._limits)
        texts, top_k = to_predict(body, self._limits, len(self._model.labels), self._has_pairs)
        if len(texts) == 1 and (reply := self._quick_reply(texts[0], top_k)):
            return _json({"predictions": [reply]})
        is_small = len(body) <= _SMALL_BYTES and len(texts) <= _SMALL_TEXTS
        pool = self._small if is_small else self._large
        return await _on(pool, lambda: {"predictions": replies(self._model, texts, top_k)})

    async def explain(self, request: Request) -> Response:
        text, label = to_explain(await read_body(request, self._limits), self._has_pairs)
        return await _on(self._large, lambda: explanation_reply(self._model, text, label))

    async def health(self, request: Request) -> Response:
        model = self._model
        facts = {"model": model.summary["model"], "multi_label": model.multi_label}
        return _json(
            {"status": "ok", **facts, "labels": len(model.labels), "pairs": self._has_pairs}
        )


def _on(pool: Executor, answer: Callable[[], Any]) -> Awaitable[Response]:
    return get_running_loop().run_in_executor(pool, lambda: _json(answer()))


def _json(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json_text(content), status, headers, "application/json")


def _page_file(name: str, media_type: str) -> _Endpoint:
    content = Path(__file__).with_name(name).read_bytes()

    async def send(request: Request) -> Response:
        return Response(content, headers=_PAGE_HEADERS, media_type=media_type)

    return send


def _guarded(endpoint: _Endpoint, hosts: frozenset[str]) -> _Endpoint:
    """Check the Host first, and turn each failure into a JSON answer."""

    async def guarded(request: Request) -> Response:
        try:
            _check_host(request.headers.get("host", "localhost"), hosts)
            return await endpoint(request)
        except HTTPException:
            raise
        except InputError as error:
            return _json({"error": str(error)}, 400)
        except Exception as error:
            # The error's own message is left out, because it may quote a text.
            place = "".join(traceback.format_tb(error.__traceback__))
            log.error("A request failed with %s, at:\n%s", type(error).__name__, place)
            return _json({"error": "The server failed. Its log says where."}, 500)

    return guarded


async def _refusal(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return _json({"error": error.detail}, error.status_code, error.headers)


@lru_cache(maxsize=16)
def _check_host(header: str, hosts: frozenset[str]) -> None:
    try:
        if "*" not in hosts and (name := urlsplit(f"//{header}").hostname or "") not in hosts:
            ipaddress.ip_address(name)
    except ValueError:
        raise InputError(
            f"The Host {quote(header)} is not allowed. If it is yours, name it with --allow-host."
        ) from None
