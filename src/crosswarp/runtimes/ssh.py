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

from crosswarp import verbose
from crosswarp.errors import UnavailableError, UsageError

_BAD_ADDRESS = "write DOCKER_HOST like ssh://user@host or ssh://user@host:22, with no password"


class Tunnel:
    """A local socket, at `socket_path`, that passes each connection on to a remote engine."""

    def __init__(self, address: str) -> None:
        self._command = _ssh_command(address)
        if not shutil.which("ssh"):
            raise UnavailableError(f"DOCKER_HOST is {address}, and there is no ssh here; install OpenSSH's client")
        # Only this user can enter the folder, and so use the socket.
        self._folder = tempfile.TemporaryDirectory(prefix="crosswarp-")
        self.socket_path = f"{self._folder.name}/engine"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self.socket_path)
        self._listener.listen()
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self) -> None:
        """Take no more connections."""
        self._listener.close()
        self._folder.cleanup()

    def _serve(self) -> None:
        with suppress(OSError):  # the listener was closed
            while True:
                connection, _ = self._listener.accept()
                with connection:
                    self._hand_to_ssh(connection)

    def _hand_to_ssh(self, connection: socket.socket) -> None:
        """Start an ssh that reads and writes the connection. It ends when our side of that closes."""
        verbose.say(" ".join(self._command))
        # In a session of its own, so that it survives Ctrl-C and we can still remove the containers through it.
        ssh = subprocess.Popen(
            self._command, stdin=connection.fileno(), stdout=connection.fileno(), start_new_session=True
        )
        threading.Thread(target=ssh.wait, daemon=True).start()  # so that it leaves no zombie


def _ssh_command(address: str) -> list[str]:
    """Turn an address such as `ssh://user@host:22` into the command that connects to its engine."""
    try:
        url = urlsplit(address)
        port = url.port
    except ValueError:
        raise UsageError(_BAD_ADDRESS) from None
    if not url.hostname or url.password:
        raise UsageError(_BAD_ADDRESS)
    command = ["ssh", "-T"]
    if url.username:
        command += ["-l", unquote(url.username)]
    if port:
        command += ["-p", str(port)]
    return [*command, "--", url.hostname, "docker system dial-stdio"]
