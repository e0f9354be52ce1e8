"""Hooks in psycopg's cursors, through which Django and SQLAlchemy run all statements."""

import functools
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import psycopg
from psycopg.rows import tuple_row

from ._recording import Read, Recording, current

Connection = psycopg.Connection[Any] | psycopg.AsyncConnection[Any]
Method = Callable[..., Any]

ASK_SESSION = "select current_database()::text, pg_is_in_recovery(), current_schemas(false)::text[]"
# Others need no session: and no query may come between BEGIN and SET TRANSACTION, or work in a transaction that has failed.
MAY_READ = re.compile(r"\b(select|table|values)\b", re.IGNORECASE)


class Session(NamedTuple):
    asker: Recording
    database: str
    is_replica: bool
    search_path: str


# What each connection has said of itself. A statement of anyone but the asker may change its search path, so that ends it.
sessions: WeakKeyDictionary[Connection, Session] = WeakKeyDictionary()

execute, execute_async = psycopg.Cursor.execute, psycopg.AsyncCursor.execute


def text_of(connection: Connection, query: Any, params: Any) -> str:
    if isinstance(query, str) and params is None:
        return query
    try:
        if isinstance(connection, psycopg.Connection):
            return psycopg.ClientCursor(connection).mogrify(query, params)
        return psycopg.AsyncClientCursor(connection).mogrify(query, params)
    except psycopg.Error:  # as for a raw cursor's $1, which then may equal any row
        return query if isinstance(query, str) else "(a statement that cannot be written out)"


def prepare(connection: Connection, query: Any, params: Any) -> str | None:
    """Return the statement's text, if it is recorded."""
    recordings = current.get()
    if (session := sessions.get(connection)) and recordings[-1:] != (session.asker,):
        del sessions[connection]
    return text_of(connection, query, params) if recordings else None


def needs_session(connection: Connection, sql: str) -> bool:
    return connection not in sessions and bool(MAY_READ.search(sql))


def keep(connection: Connection, row: Any) -> None:
    database, is_replica, schemas = row
    search_path = ", ".join('"' + name.replace('"', '""') + '"' for name in schemas)
    sessions[connection] = Session(current.get()[-1], database, is_replica, search_path)


def note(sql: str, session: Session | None) -> None:
    read: Read = {"sql": sql}
    if session:
        read["database"], read["search_path"] = session.database, session.search_path
    for recording in current.get():
        recording.add(read)
        if session and session.is_replica:
            recording.refusal = "a recording has read from a replica, which may be behind; use the primary"


def before(connection: psycopg.Connection[Any], query: Any, params: Any) -> None:
    if sql := prepare(connection, query, params):
        if needs_session(connection, sql):
            with psycopg.Cursor(connection, row_factory=tuple_row) as cursor:
                keep(connection, execute(cursor, ASK_SESSION, prepare=False).fetchone())
        note(sql, sessions.get(connection))


async def before_async(connection: psycopg.AsyncConnection[Any], query: Any, params: Any) -> None:
    if sql := prepare(connection, query, params):
        if needs_session(connection, sql):
            async with psycopg.AsyncCursor(connection, row_factory=tuple_row) as cursor:
                await execute_async(cursor, ASK_SESSION, prepare=False)
                keep(connection, await cursor.fetchone())
        note(sql, sessions.get(connection))


def hook(original: Method) -> Method:
    @functools.wraps(original)
    def hooked(cursor: psycopg.Cursor[Any], query: Any, params: Any = None, **options: Any) -> Any:
        before(cursor.connection, query, params)
        return original(cursor, query, params, **options)

    return hooked


def hook_async(original: Method) -> Method:
    @functools.wraps(original)
    async def hooked(cursor: psycopg.AsyncCursor[Any], query: Any, params: Any = None, **options: Any) -> Any:
        await before_async(cursor.connection, query, params)
        return await original(cursor, query, params, **options)

    return hooked


def hook_async_stream(original: Method) -> Method:
    @functools.wraps(original)
    async def hooked(cursor: psycopg.AsyncCursor[Any], query: Any, params: Any = None, **options: Any) -> AsyncIterator[Any]:
        await before_async(cursor.connection, query, params)
        async with aclosing(original(cursor, query, params, **options)) as rows:
            async for row in rows:
                yield row

    return hooked


def hook_unfollowed(original: Method) -> Method:
    """Settle leaves a value unproved that has such a statement."""

    @functools.wraps(original)
    def hooked(*args: Any, **options: Any) -> Any:
        note(f"{original.__name__} by psycopg", None)
        return original(*args, **options)

    return hooked


def hooks() -> Iterator[tuple[type, str, Callable[[Method], Method]]]:
    yield from [(psycopg.Cursor, "execute", hook), (psycopg.ServerCursor, "execute", hook), (psycopg.Cursor, "stream", hook)]
    yield from [(psycopg.AsyncCursor, "execute", hook_async), (psycopg.AsyncServerCursor, "execute", hook_async)]
    yield psycopg.AsyncCursor, "stream", hook_async_stream
    for cursor in psycopg.Cursor, psycopg.AsyncCursor:
        yield from [(cursor, "executemany", hook_unfollowed), (cursor, "copy", hook_unfollowed)]


def install() -> None:
    for cursor, name, wrap in hooks():
        setattr(cursor, name, wrap(getattr(cursor, name)))
