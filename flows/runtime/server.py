"""Finds the Prefect server that the user has named, or starts a private one for the length of a run."""

import gc
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from semlake.lake.errors import SemlakeError

START_LIMIT_SECONDS = 300
DATABASE = "prefect.db"
NOT_NEEDED = (
    "ANALYTICS_ENABLED",
    "DATABASE_MIGRATE_ON_START",
    "MEMOIZE_BLOCK_AUTO_REGISTRATION",
    "REGISTER_BLOCKS_ON_START",
    "SERVICES_TRIGGERS_ENABLED",
    "UI_ENABLED",
)


def named_api() -> str | None:
    """Returns the URL of the enclosing flow's server, or else the one in Prefect's settings."""
    if "prefect" in sys.modules or "PREFECT_API_URL" in os.environ or _has_prefect_settings():
        from prefect.context import FlowRunContext
        from prefect.settings import PREFECT_API_URL

        run = FlowRunContext.get()
        return str(run.client.api_url) if run else os.environ.get("PREFECT_API_URL") or PREFECT_API_URL.value()
    return None


def _has_prefect_settings() -> bool:
    """Importing Prefect takes a second, which a user who has none of its settings files can be spared."""
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect"))
    files = [Path(os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml")).expanduser(), Path("prefect.toml")]
    for shared, mark in ((".env", b"prefect_"), ("pyproject.toml", b"tool.prefect")):
        with suppress(OSError):
            if mark in Path(shared).read_bytes().lower():
                return True
    return any(map(os.path.exists, files))


@contextmanager
def private_api() -> Iterator[Callable[[], str]]:
    """Starts a server in the background. The function that it yields waits, and gives the API's URL.

    Prefect's own temporary server outlives a killed run, and shares a database between versions. This one
    has a new database, and ends when its parent's pipe closes.
    """
    # Clusters often set a proxy, which could not reach this server.
    os.environ["no_proxy"] = ",".join(
        dict.fromkeys([*os.environ.get("no_proxy", os.environ.get("NO_PROXY", "")).split(","), "127.0.0.1"])
    ).lstrip(",")
    with tempfile.TemporaryDirectory(prefix="semlake-prefect-", ignore_cleanup_errors=True) as home:
        log = Path(home, "server.log")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        environment |= dict.fromkeys((f"PREFECT_SERVER_{name}" for name in NOT_NEEDED), "false")
        environment |= {
            "PREFECT_HOME": home,
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{DATABASE}",
        }
        with socket.create_server(("127.0.0.1", 0)) as listener, log.open("wb") as output:
            address = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
            server = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
                pass_fds=[listener.fileno()],
                env=environment,
                cwd=home,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C must leave it up while the flow records its end
            )

        def wait() -> str:
            try:
                urllib.request.urlopen(f"{address}/health", timeout=START_LIMIT_SECONDS).close()
            except OSError as error:
                raise SemlakeError(
                    f"Prefect's server did not start ({error}):\n{log.read_text()[-2000:]}\n"
                    "An older Prefect fails beside a newer FastAPI. `pip install --upgrade prefect` mends that, "
                    "and so does `pip install 'fastapi<0.137'` for Prefect 3.7."
                ) from None
            return address

        with server:
            try:
                yield wait
            finally:
                server.kill()


def _serve(descriptor: int) -> None:
    def end_with_parent() -> None:
        os.read(0, 1)
        shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    gc.disable()  # its start makes millions of objects that all stay
    import uvicorn
    from prefect.server.api.server import create_app

    _create_tables()
    config = uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error", lifespan="on")
    gc.freeze()
    gc.enable()
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


def _create_tables() -> None:
    """Makes today's tables at once. Replaying Prefect's migrations would take half of the server's start."""
    from prefect.server.database.orm_models import Base
    from sqlalchemy import create_engine
    from sqlalchemy.schema import CreateIndex, CreateTable

    with create_engine(f"sqlite:///{DATABASE}").begin() as connection:
        connection.exec_driver_sql("pragma synchronous = off")
        for table in Base.metadata.tables.values():
            connection.execute(CreateTable(table))
            for index in table.indexes:  # Prefect declares some of them twice
                connection.execute(CreateIndex(index, if_not_exists=True))


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
