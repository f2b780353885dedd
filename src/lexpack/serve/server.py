"""Running the application on Uvicorn."""

import ipaddress
import socket
from collections.abc import Collection
from typing import Any

import uvicorn

from lexpack.errors import InputError, quote
from lexpack.models.classifier import Classifier
from lexpack.runtime.progress import log
from lexpack.serve.app import create_app
from lexpack.serve.requests import Limits


def serve(
    model: Classifier,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    limits: Limits | None = None,
    allowed_hosts: Collection[str] = (),
) -> None:
    """Serve a model until SIGTERM or Ctrl-C, and then finish the requests that are open.

    The port opens only when the model is warm.

    Args:
        model: any classifier.
        host: the address to listen on. The default lets no other machine connect.
        port: 0 takes a free one. The `lexpack` logger is told the URL.
        limits: by default those of `Limits`.
        allowed_hosts: see `create_app`. By default any name is allowed, unless `host` is loopback.

    Raises:
        InputError: the address is unknown or in use.
    """
    family, address = _resolve(host, port)
    if not allowed_hosts:
        allowed_hosts = [host] if ipaddress.ip_address(address[0]).is_loopback else ["*"]
    app = create_app(model, limits=limits, allowed_hosts=allowed_hosts)
    with _listening(family, address) as listener:
        name = f"[{host}]" if ":" in host else host
        log.info("Serving on http://%s:%d/", name, listener.getsockname()[1])
        # An access log would show the query string, where a client may put a text by mistake.
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, proxy_headers=False, ws="none"
        )
        uvicorn.Server(config).run([listener])


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, Any]:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise InputError(f"The host {quote(host)} is not an address: {error}.") from error
    family, _, _, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    return family, address


def _listening(family: socket.AddressFamily, address: Any) -> socket.socket:
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise InputError(f"Cannot listen: {error}. Give another --host or --port.") from error
    # Connections inherit this. Without it, the body of an answer can wait 40 ms behind its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener
