"""Stacks a variant's image from the Dockerfiles. Each layer is tagged by the hash of its recipe, and built once."""

import io
import os
import re
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import docker
import docker.errors
from filelock import FileLock

from crosswarp.backends import CUDA, ROCM
from crosswarp.backends.model import DOCKERFILES
from crosswarp.errors import InfrastructureError
from crosswarp.inside import SCRIPTS
from crosswarp.masking import redact
from crosswarp.matrix.model import IMAGE_PYTHON, Step, Variant
from crosswarp.runtimes import engine
from crosswarp.runtimes.choice import PACKAGED_CUDA_11
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.recipe import cuda_specs, gcc_version, recipe
from crosswarp.storage import cache_dir, digest

DEFAULT_BASE = "debian:{suite}-slim"
# Where packages come from is no part of a recipe: a mirror serves the same ones.
_MIRRORS = {"PIP_INDEX_URL": "CROSSWARP_INDEX_URL", "CROSSWARP_CONDA_CHANNEL": "CROSSWARP_CONDA_CHANNEL"}


class Images:
    def __init__(self, client: docker.APIClient) -> None:
        self.client = client
        self._known: dict[str, str] = {}

    def for_step(self, variant: Variant, step: Step, log: Log) -> str:
        """The id of the image that the step runs in."""
        image = self._pulled(variant.image, log) if variant.image else self._toolchain(variant, log)
        if variant.backend is ROCM and variant.needs_gpu(step) and not variant.image:
            image = self._layer("rocm-gpu", image, log)
        if variant.requires.system:
            image = self._layer("system", image, log, PACKAGES=" ".join(variant.requires.system))
        wanted = recipe(variant, step)
        if variant.python != IMAGE_PYTHON:
            python = self._layer("conda", self._installer("bookworm", log), log, SPECS=" ".join(wanted.python))
            image = self._layer("python", image, log, PYTHON=python)
        for layer in wanted.layers:
            image = self._layer("requires", image, log, {"requirements.txt": layer.encode()})
        return image

    def _installer(self, suite: str, log: Log) -> str:
        name = (os.environ.get("CROSSWARP_BASE_IMAGE") or DEFAULT_BASE).replace("{suite}", suite)
        bundle = os.environ.get("CROSSWARP_CA_BUNDLE")
        base = self._layer(
            "base", self._pulled(name, log), log, {"ca.crt": Path(bundle).read_bytes() if bundle else b""}
        )
        return self._layer("installer", base, log, {"conda_install.py": (SCRIPTS / "conda_install.py").read_bytes()})

    def _toolchain(self, variant: Variant, log: Log) -> str:
        suite = "forky" if variant.backend is ROCM else "bookworm"
        image = self._layer("gcc", self._installer(suite, log), log, GCC=str(gcc_version(variant)))
        if variant.backend is ROCM:
            return self._layer("rocm", image, log)
        if variant.version == PACKAGED_CUDA_11:
            return self._layer("cuda11", image, log)
        if variant.backend is CUDA:
            return self._layer("cuda", image, log, SPECS=" ".join(cuda_specs(variant)))
        return image

    def _find(self, name: str) -> str | None:
        if name not in self._known:
            try:
                self._known[name] = self.client.inspect_image(name)["Id"]
            except docker.errors.NotFound:
                return None
        return self._known[name]

    def _pulled(self, name: str, log: Log) -> str:
        if not self._find(name):
            log.say(f"crosswarp: pulling {name}")
            failure = f"could not pull {name} (behind a mirror, see CROSSWARP_BASE_IMAGE and the row's `image`)"
            try:
                _follow(self.client.pull(name, stream=True, decode=True), log, failure)
            except docker.errors.APIError as error:
                raise InfrastructureError(f"{failure}: {error.explanation}") from None
        return self._found(name)

    def _layer(self, kind: str, parent: str, log: Log, files: Mapping[str, bytes] = {}, **arguments: str) -> str:
        dockerfile = (DOCKERFILES / f"{kind}.Dockerfile").read_bytes()
        context = {"Dockerfile": dockerfile + f"LABEL {engine.IMAGE_LABEL}={kind}\n".encode(), **files}
        arguments["PARENT"] = parent
        key = digest(context, arguments)[:16]
        tag = f"{engine.REPOSITORY}/{kind}:{key}"
        if image := self._find(tag):
            return image
        log.say(f"crosswarp: waiting for the image {tag}")
        with FileLock(cache_dir("locks") / key):
            if not self._find(tag):
                mirrors = {name: os.environ[source] for name, source in _MIRRORS.items() if os.environ.get(source)}
                arguments |= {name: value for name, value in mirrors.items() if f"ARG {name}\n".encode() in dockerfile}
                events = self.client.build(
                    fileobj=_context(context),
                    custom_context=True,
                    tag=tag,
                    buildargs=arguments,
                    network_mode=engine.network(),
                    rm=True,
                    forcerm=True,
                    decode=True,
                )
                _follow(events, log, f"could not build the `{kind}` layer of the image")
        return self._found(tag)

    def _found(self, name: str) -> str:
        if not (image := self._find(name)):
            raise InfrastructureError(f"the container engine ended its work on {name} without making it")
        return image


def _context(files: Mapping[str, bytes]) -> io.BytesIO:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    stream.seek(0)
    return stream


def _follow(events: Iterable[dict[str, Any]], log: Log, failure: str) -> None:
    for event in events:
        # The engine's API deprecates `error` since version 1.48.
        if error := event.get("errorDetail", {}).get("message") or event.get("error"):
            errors = [line for line in log.last_lines(12) if line.lower().startswith(("e: ", "error"))]
            log.say(error)
            raise InfrastructureError(f"{failure}: {errors[0] if errors else redact(error)}")
        if "stream" in event:
            log.write(event["stream"].encode(errors="replace"))
        elif not event.get("progressDetail") and "status" in event:
            log.say(f"{event.get('id', '')} {event['status']}".strip())


def remove_images(client: docker.APIClient) -> int:
    """Removes crosswarp's own layers, newest first, and leaves those that a container or another image uses."""
    before = client.images(filters={"label": engine.IMAGE_LABEL})
    for image in sorted(before, key=lambda image: -image["Created"]):
        tags = [tag for tag in image.get("RepoTags") or () if tag != "<none>:<none>"]
        # Podman puts a registry's name in front.
        ours = [tag for tag in tags if re.match(rf"(localhost/|docker\.io/)?{engine.REPOSITORY}/", tag)]
        for name in ours if tags else [image["Id"]]:
            try:
                client.remove_image(name)
            except docker.errors.APIError:
                continue
    return len(before) - len(client.images(filters={"label": engine.IMAGE_LABEL}))
