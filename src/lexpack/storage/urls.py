"""`Url`: a file or folder in an object store, with those methods of `Path` that lexpack uses.

Code that takes a `Path` or a `Url` so treats both alike. Only this file calls `pyarrow.fs`, and it
imports that at the first request.
"""

import errno
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from lexpack.errors import InputError, StoreError
from lexpack.storage.credentials import Credentials, credentials_of, ticket_for

SCHEMES = re.compile(r"s3|gs|gcs|abfss?|hdfs|viewfs|hf|fsspec\+\w+", re.IGNORECASE)
_PARTS = re.compile(r"([^:]+)://(?:([^/?]*)@)?([^/?]*)([^?]*)\??(.*)", re.DOTALL)
# Parameters that say where a store is and how to talk to it. Any other is treated as a secret.
_PUBLIC_PARAMETER = re.compile(
    r"(region|scheme|endpoint_override|allow_\w+|tls_\w+|smart_defaults|location|project_id"
    r"|retry_limit_seconds|\w+_storage_authority|enable_tls|credential_kind)=(?!.*(@|%40)).*"
)
_REQUEST_BYTES = 2**20
_MOST_UNSENT_BYTES = 2**24
_MOST_SINGLE_REQUESTS = 8


class Status(NamedTuple):
    """What a store says of an object or a folder. Not all its answers are finer than a second."""

    is_dir: bool
    st_size: int
    st_mtime: int


@dataclass(frozen=True, repr=False)
class Url:
    """A place in an object store. It holds no credentials, so it is safe to show and to pickle.

    Attributes:
        store: the scheme and the host, as in `s3://bucket`.
        parts: the names below that, decoded.
        query: the parameters that are not secret.
        ticket: names the credentials that the URL was given with.
        listed: its status when its folder was listed. This saves a request for each question.
    """

    store: str
    parts: tuple[str, ...] = ()
    query: tuple[str, ...] = ()
    ticket: str = field(default="", compare=False)
    listed: Status | None = field(default=None, compare=False)

    @classmethod
    def parse(cls, given: str) -> Url:
        """Take a URL apart. It makes no request."""
        scheme, user, host, path, query = _PARTS.findall(given)[0]
        scheme = scheme.lower()
        # A slash or a question mark in a password would make the rest of it pass for a path.
        has_lost_password = ":" in user + host and "@" in path + query
        if has_lost_password or not re.fullmatch(r"[\w.-]*(:\d+)?", host):
            raise InputError(
                f"This {scheme}:// URL cannot be read. Write it as {scheme}://BUCKET/PATH. In a "
                "key or a password, write / as %2F and ? as %3F; after the bucket, write @ as %40."
            )
        if scheme.startswith("abfs") and user and ":" not in user:
            user, host = "", f"{user}@{host}"  # Azure puts the container's name there.
        parameters = list(filter(None, query.split("&")))
        public = sorted(filter(_PUBLIC_PARAMETER.fullmatch, parameters))
        secret = Credentials(user, tuple(each for each in parameters if each not in public))
        return cls(f"{scheme}://{host}", (), tuple(public), ticket_for(secret)) / unquote(path)

    def __str__(self) -> str:
        return "/".join([self.store, *self.parts])

    def __repr__(self) -> str:
        return f"Url({str(self)!r})"

    def __fspath__(self) -> str:
        """Spell it with its endpoint, so that whatever parses it again reaches the same store."""
        path = "/".join([self.store, *map(quote, self.parts)])
        return f"{path}?{'&'.join(self.query)}" if self.query else path

    def __truediv__(self, name: str) -> Url:
        added = (each for each in name.split("/") if each not in ("", "."))
        return replace(self, parts=(*self.parts, *added), listed=None)

    @property
    def name(self) -> str:
        return self.parts[-1] if self.parts else ""

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> Url:
        return replace(self, parts=self.parts[:-1], listed=None)

    @property
    def parents(self) -> list[Url]:
        return [self.parent, *self.parent.parents] if self.parts else []

    def absolute(self) -> Url:
        return self

    def resolve(self) -> Url:
        return self

    def as_posix(self) -> str:
        return str(self)

    def status(self) -> Status | None:
        """Return None if nothing is there. A store that does not answer raises `StoreError`."""
        if self.listed:
            return self.listed
        with self._request() as (system, path):
            return _status(system.get_file_info(path))

    def stat(self) -> Status:
        if status := self.status():
            return status
        raise self._missing()

    def exists(self) -> bool:
        return self.status() is not None

    def is_dir(self) -> bool:
        return (status := self.status()) is not None and status.is_dir

    def is_file(self) -> bool:
        return (status := self.status()) is not None and not status.is_dir

    def iterdir(self) -> Iterator[Url]:
        """List a folder. One that does not exist is empty, as a store has no true folders."""
        from pyarrow.fs import FileSelector

        with self._request() as (system, path):
            found = system.get_file_info(FileSelector(path, allow_not_found=True))
        return (replace(self / e.base_name, listed=_status(e)) for e in found if e.base_name)

    def matches(self) -> list[Url]:
        """Return what this URL matches as a pattern, by the rules of `glob.glob`."""
        fixed = next((at for at, e in enumerate(self.parts) if re.search(r"[*?[]", e)), None)
        if fixed is None:
            return []
        start = replace(self, parts=self.parts[:fixed], listed=None)
        return list(dict.fromkeys(_matching(start, self.parts[fixed:])))

    def open(self, mode: str, buffering: int = _REQUEST_BYTES) -> Any:
        """Open an object as a binary file. Each read that misses the buffer is one request.

        Closing stores what was written, even after an error. So write under a name not yet in use.
        """
        is_reading = mode == "rb"
        with self._request() as (system, path):
            file = system.open_input_file(path) if is_reading else _output(system, path)
        raw = _Object(self, file)
        return io.BufferedReader(raw, buffering) if is_reading and buffering else raw

    def read_bytes(self) -> bytes:
        with self._request() as (system, path), system.open_input_file(path) as file:
            return bytes(file.read())

    def write_bytes(self, content: bytes) -> None:
        with self.open("wb") as file:
            file.write(content)

    def replace(self, target: Url) -> None:
        """Move an object inside its store. The target has its old content or the new, whole."""
        with self._request() as (system, path), target._request() as (_, destination):
            system.move(path, destination)

    def make_folder(self) -> None:
        with self._request() as (system, path):
            system.create_dir(path)

    def unlink(self) -> None:
        with self._request() as (system, path):
            system.delete_file(path)

    def remove_tree(self) -> None:
        with self._request() as (system, path):
            system.delete_dir(path)

    def _missing(self) -> FileNotFoundError:
        return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self))

    @contextmanager
    def _request(self) -> Iterator[tuple[Any, str]]:
        """Give the file system and the path in it. Failures name this URL, and no credentials."""
        credentials = credentials_of(self.ticket)
        with self._reporting():
            scheme, host = self.store.split("://")
            user = f"{credentials.user}@" if credentials.user else ""
            query = "&".join([*self.query, *credentials.parameters])
            # A client must not cross a fork, and it reads its settings when it is made.
            settings = tuple(each for each in os.environ.items() if each[0].startswith("AWS_"))
            system, top = _connected(f"{scheme}://{user}{host}", query, (os.getpid(), settings))
            yield system, (top + "/".join(self.parts)).rstrip("/") or top

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        from pyarrow import ArrowException

        try:
            yield
        except StoreError:
            raise
        except FileNotFoundError:
            raise self._missing() from None
        except (OSError, ValueError, ImportError, ArrowException) as error:
            cause = credentials_of(self.ticket).hidden_in(str(error)).rstrip(".")
            error.args = (cause,)  # The new error refers to this one, and some tools show both.
            raise StoreError(
                f"{self} cannot be reached: {cause}. Check the URL, the endpoint, the credentials "
                "and what they permit."
            ) from None


@lru_cache(maxsize=32)
def _connected(store: str, query: str, valid_for: object) -> tuple[Any, str]:
    """Return a store's file system, and what the paths in it start with, such as `bucket/`."""
    from pyarrow.fs import FileSystem

    system, path = FileSystem.from_uri(f"{store}/x?{query}".removesuffix("?"))
    return system, path.removesuffix("x")


def _output(system: Any, path: str) -> Any:
    return system.open_output_stream(path, compression=None)  # By default the name would decide.


def _status(info: Any) -> Status | None:
    if info.type.name == "NotFound":
        return None
    return Status(not info.is_file, info.size or 0, (info.mtime_ns or 0) // 10**9)


def _matching(url: Url, patterns: tuple[str, ...]) -> Iterator[Url]:
    if not patterns:
        yield url
    elif url.is_dir():
        first, rest = patterns[0], patterns[1:]
        if first == "**":
            yield from _matching(url, rest)
        for child in url.iterdir():
            if fnmatchcase(child.name, first) and (first[0] == "." or child.name[0] != "."):
                goes_deeper = first == "**" and child.is_dir()
                yield from _matching(child, patterns if goes_deeper else rest)


def current_statuses(urls: Iterable[Url]) -> dict[Url, Status | None]:
    """Ask the store again. For many objects in one folder, one listing is far quicker."""
    by_folder = defaultdict(list)
    for url in urls:
        by_folder[url.parent].append(url)
    found: dict[Url, Status | None] = {}
    for folder, inside in by_folder.items():
        if len(inside) > _MOST_SINGLE_REQUESTS:
            listed = {each: each.listed for each in folder.iterdir()}
            found |= {each: listed.get(each) for each in inside}
        else:
            found |= {each: (folder / each.name).status() for each in inside}
    return found


class _Object(io.RawIOBase):
    """One of Arrow's open files as a Python file, whose failures name the URL."""

    def __init__(self, url: Url, file: Any) -> None:
        self._url, self._file, self.name = url, file, str(url)
        self._position = 0

    def readable(self) -> bool:
        return bool(self._file.readable())

    def writable(self) -> bool:
        return not self.readable()

    def seekable(self) -> bool:
        return self.readable()

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._file.size())[whence]) < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL), self.name)
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._file.size():
            return 0
        with self._url._reporting():
            self._file.seek(self._position)
            count: int = self._file.readinto(buffer)
        self._position += count
        return count

    def readall(self) -> bytes:
        return self.read(max(self._file.size() - self._position, 0)) or b""

    def write(self, content: Any) -> int:
        with self._url._reporting():
            count: int = self._file.write(content)
            # Arrow sends in the background, and would hold any amount that is not sent yet.
            if self._position % _MOST_UNSENT_BYTES + count >= _MOST_UNSENT_BYTES:
                self._file.flush()
        self._position += count
        return count

    def close(self) -> None:
        super().close()
        with self._url._reporting():
            self._file.close()
