"""Joins the caller's terminal, or pipes, to a container, for `crosswarp shell`."""

import os
import select
import shutil
import signal
import socket
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import docker
import docker.errors
import docker.utils.socket

_STDIN = 0
_CHUNK_BYTES = 4096


def attach_terminal(client: docker.APIClient, container: str) -> None:
    """Start a container, pass it the caller's input, and print its output until that ends."""
    attached = client.attach_socket(container, params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
    # Depending on the transport, the SDK gives a socket or a file around one.
    connection = getattr(attached, "_sock", attached)
    is_terminal = os.isatty(_STDIN)
    output = docker.utils.socket.frames_iter(attached, tty=is_terminal)
    with closing(connection):
        client.start(container)
        if is_terminal:
            with _handing_over_terminal(client, container):
                _relay(connection, output)
        else:
            _relay(connection, output)


@contextmanager
def _handing_over_terminal(client: docker.APIClient, container: str) -> Iterator[None]:
    """Let the container's own terminal handle every key, Ctrl-C included, and keep it the size of ours."""

    def resize(*_: object) -> None:
        columns, rows = shutil.get_terminal_size()
        with suppress(docker.errors.APIError):  # it has already ended
            client.resize(container, height=rows, width=columns)

    old_mode = termios.tcgetattr(_STDIN)
    old_handler = signal.signal(signal.SIGWINCH, resize)
    try:
        tty.setraw(_STDIN)
        resize()
        yield
    finally:
        signal.signal(signal.SIGWINCH, old_handler)
        termios.tcsetattr(_STDIN, termios.TCSADRAIN, old_mode)


def _relay(connection: socket.socket, output: Iterator[tuple[int, bytes]]) -> None:
    """Copy in both directions. `output` reads the connection, and gives each chunk with the number of its stream."""
    watched = [_STDIN, connection.fileno()]
    while True:
        readable, _, _ = select.select(watched, [], [])
        if connection.fileno() in readable:
            try:
                stream, data = next(output)
            except StopIteration:
                return
            target = sys.stderr if stream == docker.utils.socket.STDERR else sys.stdout
            target.buffer.write(data)
            target.flush()
            continue

        typed = os.read(_STDIN, _CHUNK_BYTES)
        if typed:
            connection.sendall(typed)
        else:  # our input has ended: end the container's, and go on reading its output
            watched.remove(_STDIN)
            connection.shutdown(socket.SHUT_WR)
