"""Connects to a container engine at an `ssh://` URL.

Like the docker command, it runs `ssh HOST docker system dial-stdio` once for each connection. The SSH transport of
Docker's SDK isn't used, because it needs paramiko, and buffers a terminal's output until it has 4 KiB.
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

_BAD_ADDRESS_MESSAGE = "write DOCKER_HOST like ssh://user@host or ssh://user@host:22, with no password"


class Tunnel:
    """A local socket, at `socket_path`, that forwards each connection to a remote engine."""

    def __init__(self, address: str) -> None:
        self._command = _ssh_command(address)
        if not shutil.which("ssh"):
            raise UnavailableError(f"DOCKER_HOST is {address}, and there is no ssh here; install OpenSSH's client")
        # The temporary folder is private to this user, so no other user can connect to the socket.
        self._folder = tempfile.TemporaryDirectory(prefix="crosswarp-")
        self.socket_path = f"{self._folder.name}/engine"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self.socket_path)
        self._listener.listen()
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self) -> None:
        """Stop accepting connections."""
        self._listener.close()
        self._folder.cleanup()

    def _serve(self) -> None:
        with suppress(OSError):  # the listener was closed
            while True:
                connection, _ = self._listener.accept()
                with connection:
                    self._forward_over_ssh(connection)

    def _forward_over_ssh(self, connection: socket.socket) -> None:
        """Start ssh with the connection as its stdin and stdout. ssh exits when the client closes the connection."""
        verbose.say(" ".join(self._command))
        # A new session lets ssh survive Ctrl-C, so that the cleanup can still remove containers through it.
        ssh = subprocess.Popen(
            self._command, stdin=connection.fileno(), stdout=connection.fileno(), start_new_session=True
        )
        threading.Thread(target=ssh.wait, daemon=True).start()  # reap ssh when it exits, to avoid a zombie process


def _ssh_command(address: str) -> list[str]:
    """Turn an address such as `ssh://user@host:22` into the command that connects to its engine."""
    try:
        url = urlsplit(address)
        port = url.port
    except ValueError:
        raise UsageError(_BAD_ADDRESS_MESSAGE) from None
    if not url.hostname or url.password:
        raise UsageError(_BAD_ADDRESS_MESSAGE)
    command = ["ssh", "-T"]  # no pseudo-terminal, which would corrupt the binary stream
    if url.username:
        command += ["-l", unquote(url.username)]
    if port:
        command += ["-p", str(port)]
    return [*command, "--", url.hostname, "docker system dial-stdio"]
