"""The private Prefect server's process. It serves a socket that it inherits, and ends when standard input closes."""

import gc
import os
import shutil
import socket
import sys
import threading


def serve(listener: socket.socket, database: str) -> None:
    gc.disable()  # while Prefect loads, collecting finds nothing and takes a fifth of the time
    os.environ.update(
        PREFECT_SERVER_DATABASE_CONNECTION_URL=f"sqlite+aiosqlite:///{database}",
        PREFECT_SERVER_DATABASE_MIGRATE_ON_START="false",
        PREFECT_SERVER_REGISTER_BLOCKS_ON_START="false",
        PREFECT_UI_ENABLED="false",
    )
    import sqlalchemy
    import uvicorn
    from prefect.server.api.server import create_app
    from prefect.server.database.orm_models import Base

    # Nobody reads this database again, so it takes today's tables directly instead of replaying years of migrations.
    with sqlalchemy.create_engine(f"sqlite:///{database}").begin() as connection:
        connection.exec_driver_sql("PRAGMA synchronous = OFF")
        for table in Base.metadata.tables.values():
            connection.execute(sqlalchemy.schema.CreateTable(table))
            for index in (it for it in table.indexes if it.unique):
                connection.execute(sqlalchemy.schema.CreateIndex(index, if_not_exists=True))
    app = create_app(ephemeral=True, webserver_only=True)
    gc.freeze()
    gc.enable()
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run(sockets=[listener])


def _leave_with_parent(home: str) -> None:
    os.read(0, 1)
    shutil.rmtree(home, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_leave_with_parent, args=(os.environ["PREFECT_HOME"],), daemon=True).start()
    serve(socket.socket(fileno=int(sys.argv[1])), os.path.join(os.environ["PREFECT_HOME"], "prefect.db"))
