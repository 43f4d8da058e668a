"""Joins the caller's terminal, or pipes, to a container."""

import os
import select
import shutil
import signal
import socket
import sys
import termios
import tty
from contextlib import ExitStack, suppress

import docker
import docker.errors
import docker.utils.socket


def attach_terminal(client: docker.APIClient, container: str) -> None:
    """Starts the container, and returns when its output ends."""
    attached = client.attach_socket(container, params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
    connection = getattr(attached, "_sock", attached)
    interactive = os.isatty(0)

    def resize(*_: object) -> None:
        columns, rows = shutil.get_terminal_size()
        with suppress(docker.errors.APIError):  # it has already ended
            client.resize(container, height=rows, width=columns)

    with ExitStack() as stack:
        stack.callback(connection.close)
        client.start(container)
        if interactive:
            stack.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            stack.callback(signal.signal, signal.SIGWINCH, signal.signal(signal.SIGWINCH, resize))
            tty.setraw(0)
            resize()
        frames = docker.utils.socket.frames_iter(attached, tty=interactive)
        sources = [0, connection]
        while True:
            if connection in select.select(sources, [], [])[0]:
                if (frame := next(frames, None)) is None:
                    return
                target = sys.stderr if frame[0] == docker.utils.socket.STDERR else sys.stdout
                target.buffer.write(frame[1])
                target.flush()
            elif typed := os.read(0, 4096):
                connection.sendall(typed)
            else:
                sources.remove(0)
                connection.shutdown(socket.SHUT_WR)
