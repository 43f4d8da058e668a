"""The connection to Docker or Podman, and the labels on all that crosswarp makes there."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import docker
import docker.errors
import docker.utils
import requests
import urllib3

from crosswarp.errors import InfrastructureError
from crosswarp.runtimes.choice import engine_address
from crosswarp.storage import is_in_use

IMAGE_LABEL = "crosswarp.image"
OWNER_LABEL = "crosswarp.owner"
RUN_LABEL = "crosswarp.run"
REPOSITORY = "crosswarp"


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
        raise InfrastructureError(f"the container engine at {engine_address()} stopped answering: {error}") from None


def connect() -> docker.APIClient:
    with engine_errors():
        settings = docker.utils.kwargs_from_env({**os.environ, "DOCKER_HOST": engine_address() or ""})
        return docker.APIClient(**settings, timeout=600, use_ssh_client=True, max_pool_size=64)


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
