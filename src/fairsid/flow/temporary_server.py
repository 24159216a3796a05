"""Prefect's temporary server, started so that nobody has to wait for it.

Its port listens at once, and its process skips the garbage collections that double its start.
"""

import atexit
import gc
import socket
import subprocess
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from fairsid.errors import TransientError

HOST = "127.0.0.1"


class TemporaryServer:
    """Start it before Prefect is imported, so that it ends after the client has sent everything."""

    def __init__(self, home: Path) -> None:
        self.log = home / "server.log"
        with socket.create_server((HOST, 0)) as listening, self.log.open("wb") as log:
            self.port, number = listening.getsockname()[1], listening.fileno()
            command = [sys.executable, "-P", "-m", __name__, str(number)]
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, pass_fds=[number], start_new_session=True
            )
        atexit.register(self.stop)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/api"

    def wait(self, seconds: float) -> None:
        try:
            with closing(HTTPConnection(HOST, self.port, seconds)) as connection:
                connection.request("GET", "/api/health")
                connection.getresponse().read()
        except (OSError, HTTPException):
            raise TransientError(
                f"Prefect's server did not start, and {self.log} may say why.\n"
                "Check the free space on that disk."
            ) from None

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        self.process.kill()


def _serve(listening: socket.socket) -> None:
    gc.disable()
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True)
    gc.freeze()
    gc.enable()
    uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on")).run([listening])


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
