"""Connects this process's stdin, stdout and stderr to a container, for `crosswarp shell`."""

import os
import select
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
    """Start a container, forward stdin to it, and print its output until the output ends."""
    sdk_socket = client.attach_socket(container, params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
    # Depending on the transport, Docker's SDK returns a socket, or a file object that wraps a socket.
    connection = getattr(sdk_socket, "_sock", sdk_socket)
    is_terminal = os.isatty(_STDIN)
    output = docker.utils.socket.frames_iter(sdk_socket, tty=is_terminal)
    with closing(connection):
        client.start(container)
        if is_terminal:
            with _raw_terminal(client, container):
                _relay(connection, output)
        else:
            _relay(connection, output)


@contextmanager
def _raw_terminal(client: docker.APIClient, container: str) -> Iterator[None]:
    """Put the user's terminal in raw mode, so that the container gets every key, and forward window resizes."""

    def resize(*_: object) -> None:
        columns, rows = os.get_terminal_size(_STDIN)  # not shutil's, which prefers a stale $COLUMNS
        with suppress(docker.errors.APIError):  # the container has already exited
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
    """Copy stdin to the container, and the container's output to stdout and stderr.

    `output` reads from `connection`, and yields (stream number, data) pairs.
    """
    descriptors = [_STDIN, connection.fileno()]
    while True:
        readable, _, _ = select.select(descriptors, [], [])
        if connection.fileno() in readable:
            try:
                stream, data = next(output)
            except StopIteration:
                return
            target = sys.stderr if stream == docker.utils.socket.STDERR else sys.stdout
            target.buffer.write(data)
            target.flush()
            continue

        input_data = os.read(_STDIN, _CHUNK_BYTES)
        if input_data:
            connection.sendall(input_data)
        else:  # end of file: close the container's stdin too, but keep reading its output
            descriptors.remove(_STDIN)
            connection.shutdown(socket.SHUT_WR)
