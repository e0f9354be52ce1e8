"""Serves a team's page through the ORM that its argument names, on a pool of two connections where that has one."""

import asyncio
import http.server
import json
import os
import sys
import threading
from urllib.parse import urlparse

from settle_reads import arecord, record

URL = os.environ["DATABASE_URL"]


def page(team, members, badges):
    return {"name": team.name, "members": [m.name for m in members], "badges": sorted(b.name for b in badges)}


def django_loaders():
    import django
    from django.conf import settings
    from django.db import models

    url = urlparse(URL)
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": url.path[1:], "USER": url.username, "HOST": url.hostname, "PORT": url.port}
    settings.configure(DATABASES={"default": database})
    django.setup()

    def model(table, **fields):
        meta = type("Meta", (), {"app_label": "app", "db_table": table, "ordering": ["id"]})
        return type(table, (models.Model,), {"__module__": "app", "Meta": meta, "name": models.TextField(), **fields})

    Team = model("team", private=models.BooleanField())
    Member = model("member", team=models.ForeignKey(Team, models.CASCADE, related_name="members"))
    Badge = model("badge", member=models.ForeignKey(Member, models.CASCADE))

    def load(id):
        team = Team.objects.prefetch_related("members").filter(id=id).first()
        return team and page(team, team.members.all(), Badge.objects.filter(member__team=team).iterator() if team.private else [])

    async def aload(id):
        if not (team := await Team.objects.filter(id=id).afirst()):
            return None
        members = [m async for m in team.members.all()]
        return page(team, members, [b async for b in Badge.objects.filter(member__in=members)] if team.private else [])

    return load, aload


def sqlalchemy_loaders():
    from sqlalchemy import ForeignKey, create_engine, select
    from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
    from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship, selectinload

    class Base(DeclarativeBase):
        id: Mapped[int] = mapped_column(primary_key=True)
        name: Mapped[str]

    class Badge(Base):
        __tablename__ = "badge"
        member_id: Mapped[int] = mapped_column(ForeignKey("member.id"))

    class Member(Base):
        __tablename__ = "member"
        team_id: Mapped[int] = mapped_column(ForeignKey("team.id"))
        badges = relationship(Badge)

    class Team(Base):
        __tablename__ = "team"
        private: Mapped[bool]
        members = relationship(Member, order_by=Member.id)

    url, pool = URL.replace("postgres:", "postgresql+psycopg:"), {"pool_size": 2, "max_overflow": 0}
    engine, async_engine = create_engine(url, **pool), create_async_engine(url, **pool)

    def load(id):
        with Session(engine) as session:
            team = session.get(Team, id)
            return team and page(team, team.members, [b for m in team.members for b in m.badges] if team.private else [])

    async def aload(id):
        async with AsyncSession(async_engine) as session:
            if not (team := await session.get(Team, id, options=[selectinload(Team.members)])):
                return None
            won = select(Badge).where(Badge.member_id.in_([m.id for m in team.members]))
            return page(team, team.members, await session.scalars(won) if team.private else [])

    return load, aload


orm, _, is_async = sys.argv[1].partition("-")
load, aload = {"django": django_loaders, "sqlalchemy": sqlalchemy_loaders}[orm]()
loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()


def answer(how, id, times=1):
    from django.db import connection

    if how == "two-in-one":
        return record(lambda: bool(connection.cursor().execute("set lock_timeout = 5000; select name from team")))
    if how == "moved":
        record(lambda: load(1))
        connection.cursor().execute("select move()")
    if is_async:
        return asyncio.run_coroutine_threadsafe(aload(id) if how == "plain" else arecord(lambda: aload(id)), loop).result()

    def load_often():
        return [load(id) for _ in range(times)][-1]

    return load_often() if how == "plain" else record(load_often)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        _, how, *numbers = self.path.split("/")
        try:
            status, body = 200, json.dumps(answer(how, *map(int, numbers)))
        except Exception as error:
            status, body = 500, repr(error)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


http.server.ThreadingHTTPServer.request_queue_size = 100
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
