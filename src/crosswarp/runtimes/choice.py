"""Which runtime takes a variant here, or why none does. This loads no runtime, so that `plan` stays quick."""

import importlib.util
import os
import socket
import sys
from functools import cache
from pathlib import Path

import msgspec

from crosswarp.backends import CUDA, ROCM, Backend
from crosswarp.matrix.model import Variant
from crosswarp.runtimes.model import RuntimeName

PACKAGED_ROCM = (6, 4)
PACKAGED_CUDA_11 = (11, 8)


class RuntimeChoice(msgspec.Struct, frozen=True):
    runtime: RuntimeName | None
    obstacle: str | None = None


def _sockets() -> list[str]:
    if named := os.environ.get("DOCKER_HOST"):
        return [named.removeprefix("unix://")]
    own = os.environ.get("XDG_RUNTIME_DIR", "/run")
    paths = ["/var/run/docker.sock", f"{own}/docker.sock", f"{own}/podman/podman.sock", "/run/podman/podman.sock"]
    return paths + [os.path.expanduser(f"~/.docker/{folder}/docker.sock") for folder in ("run", "desktop")]  # noqa: PTH111


def _no_engine() -> str:
    for path in _sockets():
        if os.access(path, os.F_OK) and not os.access(path, os.W_OK):
            return f"this user may not use the container engine at {path}; join its group, or use rootless Podman"
    return "no container engine answers; start Docker or Podman, or set DOCKER_HOST"


@cache
def engine_address() -> str | None:
    if not importlib.util.find_spec("docker"):
        return None
    if (named := os.environ.get("DOCKER_HOST")) and not named.startswith("unix://"):
        return named
    for path in _sockets():
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(2)
            if len(os.fsencode(path)) < 108 and not connection.connect_ex(path):
                return f"unix://{path}"
    return None


def engine_is_local() -> bool:
    return (engine_address() or "").startswith("unix://")


def may_have_gpu(backend: Backend, runtime: RuntimeName) -> bool:
    """False where it is plain that there is none. Only a look from inside a job can say that there is one."""
    if runtime is RuntimeName.CONTAINER and not engine_is_local():
        return True
    nodes = ("/dev/nvidiactl", "/dev/dxg") if backend is CUDA else ("/dev/kfd",)
    return any(Path(node).exists() for node in nodes)


def choose(variant: Variant, wanted: RuntimeName | None = None, *, prebuilt: bool = False) -> RuntimeChoice:
    """With no runtime `wanted`: a container if an engine answers, else the host for an export, else a prefix."""
    name = wanted or (
        RuntimeName.CONTAINER if engine_address() else RuntimeName.HOST if prebuilt else RuntimeName.PREFIX
    )
    obstacle = None
    if name is RuntimeName.CONTAINER:
        obstacle = _container_obstacle(variant)
    elif name is RuntimeName.PREFIX and (needs := needs_container(variant)):
        advice = "use --runtime container" if wanted else _no_engine()
        obstacle = f"{needs} needs a container: {advice}; or use --runtime host where it is installed"
    return RuntimeChoice(None if obstacle else name, obstacle)


def _container_obstacle(variant: Variant) -> str | None:
    if not engine_address():
        return _no_engine()
    if variant.image or has_recipe(variant):
        return None
    return (
        f"crosswarp has no image recipe for {variant.toolkit}; give the row an `image`, like {example_image(variant)}"
    )


def has_recipe(variant: Variant) -> bool:
    if variant.backend is CUDA and variant.version:
        return variant.version >= PACKAGED_CUDA_11
    return variant.version in (None, PACKAGED_ROCM)


def example_image(variant: Variant) -> str:
    if variant.backend is CUDA:
        return f"nvidia/cuda:{variant.version}.Z-devel-ubuntu22.04"
    return f"rocm/dev-ubuntu-22.04:{variant.version}-complete"


def needs_container(variant: Variant) -> str | None:
    """What it has that a prefix can't serve."""
    if variant.image:
        return "a row with `image`"
    if variant.version and (variant.backend is ROCM or variant.version.major < 12):
        return variant.toolkit
    if variant.requires.system:
        return "`requires.system`"
    if sys.platform != "linux" or os.uname().machine != "x86_64":
        return "a machine other than x86-64 Linux"
    return None
