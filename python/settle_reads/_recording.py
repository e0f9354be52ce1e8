"""Which recordings are open in this context, and what they have noted."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypedDict

MOST_STATEMENTS = 10_000


class Read(TypedDict, total=False):
    """One statement, with its arguments written in."""

    sql: str
    database: str
    search_path: str


class RecordingError(Exception):
    """The result cannot be followed, as when it was read from a replica."""


class Recording:
    def __init__(self) -> None:
        self._reads: list[Read] = []
        self.refusal: str | None = None

    def add(self, read: Read) -> None:
        if len(self._reads) < MOST_STATEMENTS:
            self._reads.append(read)
        else:
            self.refusal = f"a recording has run over {MOST_STATEMENTS} statements"

    def reads(self) -> list[Read]:
        # Only now, since the code might catch an error that a statement raised.
        if self.refusal:
            raise RecordingError(self.refusal)
        return list(self._reads)


# An outer recording has read all that an inner one has.
current: ContextVar[tuple[Recording, ...]] = ContextVar("settle_recordings", default=())


@contextmanager
def recording() -> Iterator[Recording]:
    new = Recording()
    token = current.set((*current.get(), new))
    try:
        yield new
    finally:
        current.reset(token)
