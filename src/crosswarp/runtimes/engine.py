"""Connects to the engine (Docker or Podman), and defines the labels of crosswarp's images and containers."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
import docker.errors
import docker.transport
import docker.utils
import requests
import urllib3

from crosswarp import verbose
from crosswarp.errors import InfrastructureError
from crosswarp.runtimes.choice import engine_address
from crosswarp.runtimes.ssh import Tunnel
from crosswarp.storage import is_in_use

IMAGE_LABEL = "crosswarp.image"
"""On an image: the name of the Dockerfile that made it."""
OWNER_LABEL = "crosswarp.owner"
"""On a container: the user and the machine that started it."""
RUN_LABEL = "crosswarp.run"
"""On a container: the scratch folder of its run, which is locked for as long as that run lives."""
REPOSITORY = "crosswarp"
"""The prefix of the tags of crosswarp's images."""

_FIRST_REQUEST_SECONDS = 30
_REQUEST_SECONDS = 600
_MAX_CONNECTIONS = 64  # each running job holds a connection, so the SDK's default of 10 is too few
_CONNECTION_ERRORS = (
    docker.errors.DockerException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    ConnectionError,
)


@contextmanager
def engine_errors() -> Iterator[None]:
    """Turn the errors of Docker's SDK, and of the libraries below it, into an InfrastructureError."""
    try:
        yield
    except docker.errors.APIError as error:
        raise InfrastructureError(f"the container engine refused: {error.explanation or error}") from None
    except _CONNECTION_ERRORS as error:
        cause = _root_cause(error)
        raise InfrastructureError(f"the container engine at {engine_address()} does not answer: {cause}") from None


def _root_cause(error: BaseException) -> BaseException:
    """Find the original exception of a chain. The exceptions that wrap it only repeat its message with more noise."""
    earlier = error.__cause__ or error.__context__
    if earlier is None:
        return error
    return _root_cause(earlier)


class _SinglePoolAdapter(docker.transport.UnixHTTPAdapter):
    """Uses one connection pool for all URLs. With the SDK's pool per URL, most requests would need a new SSH login."""

    def get_connection(self, url: Any, proxies: Any = None) -> Any:
        return super().get_connection("http+docker://localhost")


class _Client(docker.APIClient):
    """The SDK's client, changed to use `ssh.Tunnel` for an `ssh://` URL."""

    def __init__(self, address: str) -> None:
        self._tunnel = None
        options: dict[str, Any]
        if address.startswith("ssh://"):
            self._tunnel = Tunnel(address)
            options = {"base_url": f"unix://{self._tunnel.socket_path}"}
        elif address.startswith("unix://"):
            options = {"base_url": address}
        else:  # as in the docker command, the variables that configure TLS apply to TCP alone
            options = dict(docker.utils.kwargs_from_env({**os.environ, "DOCKER_HOST": address}))

        # The constructor requests the engine's version. A short timeout makes it fail fast if the engine is dead.
        super().__init__(**options, timeout=_FIRST_REQUEST_SECONDS, max_pool_size=_MAX_CONNECTIONS)
        self.timeout = _REQUEST_SECONDS
        if self._tunnel:
            adapter = _SinglePoolAdapter(f"http+unix://{self._tunnel.socket_path}", max_pool_size=_MAX_CONNECTIONS)
            self.mount("http+docker://", adapter)

    def _set_auth_headers(self, headers: dict[str, str]) -> None:
        """Do nothing, to stop the SDK from sending the user's registry passwords with every build.

        crosswarp's builds don't need them, because their parent images have already been pulled.
        """

    def close(self) -> None:
        super().close()
        if self._tunnel:
            self._tunnel.close()


def connect() -> docker.APIClient:
    """Connect to the engine that `engine_address` found."""
    address = engine_address() or ""
    verbose.say(f"connecting to the container engine at {address}")
    with engine_errors():
        return _Client(address)


def user(client: docker.APIClient) -> tuple[int, int]:
    """Give the (uid, gid) that the current user has in a container. A rootless engine maps the user to root."""
    info = client.info()
    rootless_podman = info.get("Rootless")
    rootless_docker = "name=rootless" in (info.get("SecurityOptions") or ())
    if rootless_podman or rootless_docker:
        return 0, 0
    return os.getuid(), os.getgid()


def owner() -> str:
    """Give the value for OWNER_LABEL: `UID@HOSTNAME`.

    Runs with the same owner can see each other's scratch folders, so they can tell which runs are still alive.
    """
    return f"{os.getuid()}@{socket.gethostname()}"


def short_id(full_id: str) -> str:
    """Shorten the id of an image or a container, as the docker command does."""
    return full_id.removeprefix("sha256:")[:12]


def remove_container(client: docker.APIClient, container: str) -> None:
    """Kill and remove a container, with its volumes."""
    with suppress(docker.errors.APIError):  # it is gone, or someone else is removing it
        client.remove_container(container, force=True, v=True)


def remove_orphans(client: docker.APIClient) -> None:
    """Remove the containers that were left behind by killed runs of this user on this machine."""
    for container in client.containers(all=True, filters={"label": f"{OWNER_LABEL}={owner()}"}):
        scratch = Path(container["Labels"][RUN_LABEL])
        if not is_in_use(scratch):
            remove_container(client, container["Id"])
