"""The connection to Docker or Podman, and the labels on all that crosswarp makes there."""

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

from crosswarp.errors import InfrastructureError
from crosswarp.runtimes.choice import engine_address
from crosswarp.runtimes.ssh import Tunnel
from crosswarp.storage import is_in_use

IMAGE_LABEL = "crosswarp.image"
OWNER_LABEL = "crosswarp.owner"
RUN_LABEL = "crosswarp.run"
REPOSITORY = "crosswarp"
GREETING_SECONDS = 30


@contextmanager
def engine_errors() -> Iterator[None]:
    try:
        yield
    except docker.errors.APIError as error:
        raise InfrastructureError(f"the container engine refused: {error.explanation or error}") from None
    except (
        docker.errors.DockerException,
        requests.RequestException,
        urllib3.exceptions.HTTPError,
        ConnectionError,
    ) as error:
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:  # the outer ones only repeat it, in layers of brackets
            cause = deeper
        raise InfrastructureError(f"the container engine at {engine_address()} does not answer: {cause}") from None


class _OnePool(docker.transport.UnixHTTPAdapter):
    """The SDK keeps a pool for each URL, so nearly every request would log in again."""

    def get_connection(self, url: Any, proxies: Any = None) -> Any:
        return super().get_connection("http+docker://localhost")


class _Client(docker.APIClient):
    def __init__(self, address: str) -> None:
        self._tunnel = Tunnel(address) if address.startswith("ssh://") else None
        # As in the docker command, TLS is for TCP alone.
        settings = docker.utils.kwargs_from_env({**os.environ, "DOCKER_HOST": address})
        if address.startswith(("unix://", "ssh://")):
            settings = {"base_url": self._tunnel.address if self._tunnel else address}
        super().__init__(**settings, timeout=GREETING_SECONDS, max_pool_size=64)
        self.timeout = 600
        if self._tunnel:
            self.mount(
                "http+docker://", _OnePool(self._tunnel.address.replace("unix", "http+unix", 1), max_pool_size=64)
            )

    def _set_auth_headers(self, headers: dict[str, str]) -> None:
        """The SDK sends every registry's password with a build. Ours start from images that are already there."""

    def close(self) -> None:
        super().close()
        if self._tunnel:
            self._tunnel.close()


def connect() -> docker.APIClient:
    with engine_errors():
        return _Client(engine_address() or "")


def user(client: docker.APIClient) -> tuple[int, int]:
    """The caller's ids in a container. Under a rootless engine, those are root's."""
    info = client.info()
    rootless = info.get("Rootless") or "name=rootless" in (info.get("SecurityOptions") or ())  # Podman, and Docker
    return (0, 0) if rootless else (os.getuid(), os.getgid())


def network() -> str | None:
    """For image builds, and for steps that ask for a network. None is the engine's default."""
    return os.environ.get("CROSSWARP_NETWORK") or None


def owner() -> str:
    """Those with the same owner see the same scratch folders, and so can tell whether a run still lives."""
    return f"{os.getuid()}@{socket.gethostname()}"


def remove_container(client: docker.APIClient, container: str) -> None:
    with suppress(docker.errors.APIError):  # it is gone, or someone else is removing it
        client.remove_container(container, force=True, v=True)


def remove_orphans(client: docker.APIClient) -> None:
    """Removes the containers of runs that were killed."""
    for container in client.containers(all=True, filters={"label": f"{OWNER_LABEL}={owner()}"}):
        if not is_in_use(Path(container["Labels"][RUN_LABEL])):
            remove_container(client, container["Id"])
