"""The credentials in URLs. They are kept here, apart from all that is shown, pickled or stored.

A `Url` holds only a ticket: a random name for its credentials. In a process that was not given
them, a ticket stands for nothing, and the store's client finds its usual credentials.
"""

import os
from collections.abc import Callable, Iterable
from typing import NamedTuple
from urllib.parse import unquote


class Credentials(NamedTuple):
    """A URL's user part, and the parameters of its query that may be secret, as written."""

    user: str = ""
    parameters: tuple[str, ...] = ()

    def hidden_in(self, message: str) -> str:
        """Return another library's message without any of these."""
        values = [*self.user.split(":"), *(e.partition("=")[2] or e for e in self.parameters)]
        for value in sorted({*values, *map(unquote, values)} - {""}, key=len, reverse=True):
            message = message.replace(value, "***")
        return message

    def __repr__(self) -> str:
        return "Credentials(...)"


_KEPT: dict[str, Credentials] = {}


def ticket_for(credentials: Credentials) -> str:
    """Keep credentials for the life of this process, and return their ticket."""
    if not any(credentials):
        return ""
    known = (ticket for ticket, each in list(_KEPT.items()) if each == credentials)
    ticket = next(known, os.urandom(8).hex())
    _KEPT[ticket] = credentials
    return ticket


def credentials_of(ticket: str) -> Credentials:
    return _KEPT.get(ticket, Credentials())


class WithCredentials[T, R]:
    """A task that takes the credentials of some tickets to the process that runs it."""

    def __init__(self, task: Callable[[T], R], tickets: Iterable[str]) -> None:
        self._task = task
        self._lent = {ticket: credentials_of(ticket) for ticket in tickets}

    def __call__(self, job: T) -> R:
        _KEPT.update(self._lent)
        return self._task(job)
