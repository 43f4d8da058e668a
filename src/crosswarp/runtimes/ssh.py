"""Reaches an `ssh://` engine as the docker command does: one `ssh HOST docker system dial-stdio` for each connection.

The SDK's own transport needs paramiko, and holds a terminal's output back until it has 4 KiB of it.
"""

import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from crosswarp.errors import UnavailableError, UsageError

_SPELLING = "write DOCKER_HOST like ssh://user@host or ssh://user@host:22, with no password"


class Tunnel:
    def __init__(self, address: str) -> None:
        try:
            url = urlsplit(address)
            port = ["-p", str(url.port)] if url.port else []
        except ValueError:
            raise UsageError(_SPELLING) from None
        if not url.hostname or url.password:
            raise UsageError(_SPELLING)
        if not shutil.which("ssh"):
            raise UnavailableError(f"DOCKER_HOST is {address}, and there is no ssh here; install OpenSSH's client")
        login = ["-l", unquote(url.username)] if url.username else []
        self._command = ["ssh", "-T", *login, *port, "--", url.hostname, "docker system dial-stdio"]
        self._folder = tempfile.TemporaryDirectory(prefix="crosswarp-")
        self.address = f"unix://{self._folder.name}/engine"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self.address.removeprefix("unix://"))
        self._listener.listen()
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        with suppress(OSError):  # it was closed
            while True:
                with self._listener.accept()[0] as connection:
                    # In a session of its own, so that Ctrl-C leaves it to remove the containers. It ends with us.
                    both = connection.fileno()
                    ssh = subprocess.Popen(self._command, stdin=both, stdout=both, start_new_session=True)
                threading.Thread(target=ssh.wait, daemon=True).start()

    def close(self) -> None:
        self._listener.close()
        self._folder.cleanup()
