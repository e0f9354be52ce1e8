"""Record the statements that a function runs through psycopg, so that Settle can follow its result."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from typing import Any, TypedDict

from ._hooks import install
from ._recording import Read, RecordingError, recording

__all__ = ["Answer", "Read", "RecordingError", "arecord", "record"]


class Answer(TypedDict):
    """What a followed endpoint answers with, as JSON. A value of None says that the key has none."""

    value: Any
    reads: list[Read]


def record(load: Callable[[], object]) -> Answer:
    """Call load, and note each statement that it runs. It must return plain data, and no lazy query."""
    with recording() as recorded:
        value = load()
    return {"value": _plain(value), "reads": recorded.reads()}


async def arecord(load: Callable[[], Awaitable[object]]) -> Answer:
    """Do as record does, for async code."""
    with recording() as recorded:
        value = await load()
    return {"value": _plain(value), "reads": recorded.reads()}


_MOST_PARTS = 1_000_000
_SCALARS = frozenset({str, int, float, bool, type(None)})


def _plain(value: object) -> object:
    """Refuse a value with a part that would run its statements after the recording."""
    parts = [value]
    for part in parts:
        if isinstance(part, dict | list | tuple):
            parts.extend(item for item in (part.values() if isinstance(part, dict) else part) if type(item) not in _SCALARS)
        elif isinstance(part, Awaitable):
            raise RecordingError("the value has something to await; use arecord, and await it in there")
        elif isinstance(part, Iterator | AsyncIterable):
            raise RecordingError(f"the value has a {type(part).__name__}, which would read after the recording; make it a list in there")
        if len(parts) > _MOST_PARTS:  # as for one that holds itself, which no JSON encoder takes
            break
    return value


install()
