"""The Prefect server for a command: the user's if one is set, or else a private one for as long as it lasts.

Prefect's own temporary server starts slowly, prints tracebacks as it ends, and outlives a killed parent.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from demsweep.errors import SweepError

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
_START_LIMIT = 300


@contextmanager
def prefect_server() -> Iterator[Callable[[], None]]:
    """Sets this process's environment, so enter it before importing Prefect. Yields a wait for the server."""
    # With its default retries, Prefect blocks for minutes on a server that has died.
    for name, value in (NO_TELEMETRY | {"PREFECT_CLIENT_MAX_RETRIES": "1"}).items():
        os.environ.setdefault(name, value)
    if _user_has_a_server():
        yield _await_users_server
        return
    # Bound here first, so that there is no race for the port and early requests wait in the backlog.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, home = listener.getsockname()[1], tempfile.mkdtemp(prefix="demsweep-prefect-")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        with open(Path(home, "log"), "wb") as log:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "demsweep_flows.embedded", str(listener.fileno())],
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=home,
                start_new_session=True,
                env=environment | NO_TELEMETRY | {"PREFECT_HOME": home},
            )
    os.environ.update(PREFECT_API_URL=f"http://127.0.0.1:{port}/api", PREFECT_HOME=home)
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")
    os.environ.update(PREFECT_LOGGING_TO_API_ENABLED="false", PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED="false")
    for name in ("no_proxy", "NO_PROXY"):
        os.environ[name] = f"{os.environ.get(name, '')},127.0.0.1".lstrip(",")
    try:
        yield lambda: _await_embedded(port, home)
    finally:
        _flush_prefect()
        with suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=5)  # closing its standard input is the signal
        child.kill()
        child.wait()
        shutil.rmtree(home, ignore_errors=True)


def _user_has_a_server() -> bool:
    if os.environ.get("PREFECT_API_URL"):
        return True
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    files = (os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml"), ".env", "prefect.toml", "pyproject.toml")
    if not any(_may_set_a_url(Path(file)) for file in files):
        return False
    # Prefect fixes its settings on import, so another process has to ask.
    question = "from prefect.settings import get_current_settings as it; print(bool(it().api.url))"
    return subprocess.run([sys.executable, "-P", "-c", question], capture_output=True).stdout.strip().endswith(b"True")


def _may_set_a_url(file: Path) -> bool:
    try:
        text = file.read_bytes().lower()
    except OSError:
        return False
    return b"prefect_api_url" in text or b"tool.prefect" in text or file.name == "prefect.toml"


def _await_users_server() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if (error := client.api_healthcheck()) is not None:
            raise SweepError(
                f"The Prefect server at {client.api_url.copy_with(userinfo=b'')} does not answer ({error}). Start it, "
                "unset PREFECT_API_URL, or use --no-prefect."
            )


def _await_embedded(port: int, home: str) -> None:
    try:
        with closing(HTTPConnection("127.0.0.1", port, timeout=_START_LIMIT)) as connection:
            connection.request("GET", "/api/health")
            connection.getresponse().read()
    except (OSError, HTTPException):
        last_words = ""
        with suppress(OSError):
            last_words = "".join(Path(home, "log").read_text(errors="replace").strip().splitlines()[-1:])
        raise SweepError(
            f"The embedded Prefect server did not start ({last_words or 'is the disk full?'}). Use --no-prefect."
        ) from None


def _flush_prefect() -> None:
    """Left to the exit, Prefect's background senders would find the server gone and retry."""
    if "demsweep_flows.flow" in sys.modules:
        from prefect.events.worker import EventsWorker

        with suppress(Exception):
            EventsWorker.drain_all(timeout=3)
