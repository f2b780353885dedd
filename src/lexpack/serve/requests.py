"""What a request may hold. Every refusal is a 4xx that names the cause."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from lexpack.errors import InputError, check_keys, check_whole, quote

_MOST_RANKED = 200_000  # Texts times `top_k`. The body's size does not limit that of the answer.
_LONGEST_EXPLAINED = 10_000  # Some models read a text 65 times to explain it.


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one request may take.

    Attributes:
        max_bytes: the size of its body.
        max_texts: how many texts it has.
        body_seconds: how long its body takes to arrive.
    """

    max_bytes: int = 4 * 2**20
    max_texts: int = 10_000
    body_seconds: float = 20

    def __post_init__(self) -> None:
        check_whole("max_bytes", self.max_bytes, 1)
        check_whole("max_texts", self.max_texts, 1)


async def read_body(request: Request, limits: Limits) -> bytearray:
    """Return the body. One that is too large is refused as soon as that shows, and is not kept."""

    def check_size(size: int) -> None:
        if size > limits.max_bytes:
            cause = f"The body is larger than the limit of {limits.max_bytes:,} bytes."
            raise HTTPException(413, f"{cause} Send less at a time, or raise --max-bytes.")

    check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(limits.body_seconds):
            async for part in request.stream():
                check_size(len(body) + len(part))
                body += part
    except TimeoutError, ClientDisconnect:
        cause = f"The whole body did not arrive within {limits.body_seconds:g} seconds."
        raise HTTPException(408, cause) from None
    return body


def to_predict(
    body: bytearray, limits: Limits, labels: int, has_pairs: bool
) -> tuple[list[Any], int | None]:
    """Return the texts and the `top_k` of a request to a model with so many labels."""
    fields = _fields(body, ("texts", "top_k"), '{"texts": ["a text"]}')
    texts, top_k = fields["texts"], fields.get("top_k")
    if not isinstance(texts, list):
        raise InputError(f"texts is {quote(texts)}; give a list of strings.")
    if len(texts) > limits.max_texts:
        cause = f"There are {len(texts):,} texts, and the limit is {limits.max_texts:,}."
        raise HTTPException(413, f"{cause} Send fewer at a time, or raise --max-texts.")
    if top_k is not None:
        check_whole("top_k", top_k, 1)
        top_k = min(top_k, labels)
        if top_k > 1 and top_k * len(texts) > _MOST_RANKED:
            cause = f"The number of texts times top_k is above the limit of {_MOST_RANKED:,}."
            raise HTTPException(413, f"{cause} Send fewer at a time.")
    check = _pair if has_pairs else _text
    return [check(f"texts[{at}]", text) for at, text in enumerate(texts)], top_k


def to_explain(body: bytearray, has_pairs: bool) -> tuple[Any, Any]:
    """Return the text and the label of a request for an explanation."""
    fields = _fields(body, ("text", "label"), '{"text": "a text"}')
    text, label = (_pair if has_pairs else _text)("text", fields["text"]), fields.get("label")
    if len("".join(text)) > _LONGEST_EXPLAINED:
        raise HTTPException(
            413, f"A text to explain has at most {_LONGEST_EXPLAINED:,} characters."
        )
    return text, label if isinstance(label, int | None) else _text("label", label)


def _fields(body: bytearray, keys: tuple[str, ...], example: str) -> dict[str, Any]:
    """Parse a JSON object that has the first of `keys`, and perhaps the others."""
    try:
        fields = json.loads(body.decode())
    except ValueError as error:
        raise InputError(f"The body is not JSON in UTF-8: {error}. Send {example}.") from None
    except RecursionError:
        raise InputError(f"The body's JSON is nested too deeply. Send {example}.") from None
    if not isinstance(fields, dict):
        raise InputError(f"The body is not a JSON object. Send {example}.")
    check_keys(fields, keys, "key")
    if keys[0] not in fields:
        raise InputError(f"The body has no {keys[0]}. Send {example}.")
    return fields


def _pair(name: str, value: Any) -> tuple[str, str]:
    if not isinstance(value, list) or len(value) != 2:
        raise InputError(f"{name} is {quote(value)}; this model reads pairs, so give two strings.")
    return _text(f"{name}[0]", value[0]), _text(f"{name}[1]", value[1])


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} is {quote(value)}; give a string.")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        half = quote(value[error.start])
        raise InputError(
            f"{name} is not valid Unicode: it has the lone surrogate {half}."
        ) from None
    return value
