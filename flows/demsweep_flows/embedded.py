"""A private Prefect server on a thread of this process, with its database in memory.

So it cannot outlive the command, leaves no file, and shares the seconds that Prefect takes to load. Prefect has no
public way to do this, so all that we use of its internals is here.
"""

import asyncio
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sqlalchemy
import uvicorn
from prefect.events.worker import EventsWorker
from prefect.server.api.server import create_app
from prefect.server.database import provide_database_interface


@contextmanager
def serving(listener: socket.socket) -> Iterator[None]:
    app = create_app(ephemeral=True, webserver_only=True)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, log_level="critical"))
    troubles: list[BaseException] = []

    async def serve() -> None:
        try:
            await _create_tables()
            await server.serve(sockets=[listener])
        except (Exception, SystemExit) as error:
            troubles.append(error)

    thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
    thread.start()
    while thread.is_alive() and not server.started:
        time.sleep(0.01)
    if not server.started:
        raise RuntimeError(*troubles)
    try:
        yield
    finally:
        with suppress(Exception):  # the sweep is over by now
            EventsWorker.drain_all(timeout=3)
        server.should_exit = server.force_exit = True
        thread.join(5)


async def _create_tables() -> None:
    """Nobody reads this database again, so it takes today's tables instead of replaying years of migrations."""
    database = provide_database_interface()
    async with (await database.engine()).begin() as connection:
        for table in database.Base.metadata.tables.values():
            await connection.execute(sqlalchemy.schema.CreateTable(table))
            for index in (own for own in table.indexes if own.unique):
                await connection.execute(sqlalchemy.schema.CreateIndex(index, if_not_exists=True))
