"""Builds a variant's image as a stack of layers, each from one Dockerfile in containers/.

From the bottom up:

    Debian, base, installer, gcc, the backend's layers    (or the row's `image`, in place of all these)
    system                                                if there is a `requires.system`
    python                                                unless the row has `python: system`
    requires, requires, ...                               one for each requirements file of the step's recipe

A layer is tagged with the hash of its Dockerfile, files, arguments and parent. So it is built once, and variants
share the layers that they have in common. "The engine" is Docker or Podman.
"""

import io
import re
import tarfile
from collections.abc import Mapping
from contextlib import suppress

import docker
import docker.errors
from filelock import FileLock

from crosswarp import settings, verbose
from crosswarp.backends import Backend
from crosswarp.backends.model import DOCKERFILES, Layer
from crosswarp.errors import InfrastructureError
from crosswarp.inside import SCRIPTS
from crosswarp.matrix.model import BUILD, IMAGE_PYTHON, Step, Variant
from crosswarp.runtimes import engine
from crosswarp.runtimes.engine_progress import log_progress
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.recipe import gcc_version, recipe, toolchain
from crosswarp.storage import cache_dir, digest

# Matches the prefix of crosswarp's image tags. Podman adds a registry name, as in `localhost/crosswarp/gcc:0f3a`.
_CROSSWARP_TAG = re.compile(rf"(localhost/|docker\.io/)?{engine.REPOSITORY}/")
_NO_TAG = "<none>:<none>"  # how the engine may list an untagged image


class ImageBuilder:
    """Pulls or builds the images that the engine lacks. Every method identifies an image by its id."""

    def __init__(self, client: docker.APIClient) -> None:
        self._client = client
        self._id_by_name: dict[str, str] = {}

    def for_step(self, variant: Variant, step: Step, log: Log) -> str:
        """Give the image that a step runs in."""
        if variant.image:
            image = self._pull(variant.image, log)
        else:
            image = self._with_toolkit(variant, step, log)
        if variant.requires.system:
            image = self.add_layer(image, own_layer("system", PACKAGES=" ".join(variant.requires.system)), log)

        step_recipe = recipe(variant, step)
        if variant.python != IMAGE_PYTHON:
            # Python is installed in an image of its own and copied, so that one install serves every toolkit.
            installer_image = self._with_installer(Backend.debian_suite, log)
            python_image = self.add_layer(
                installer_image, own_layer("conda", SPECS=" ".join(step_recipe.conda_specs)), log
            )
            image = self.add_layer(image, own_layer("python", PYTHON=python_image), log)
        for requirements in step_recipe.requirements_texts:
            image = self.add_layer(image, own_layer("requires"), log, {"requirements.txt": requirements.encode()})

        compiler = variant.backend.known_compiler
        if compiler and step.name == BUILD:
            layer = own_layer(
                "wrapped", COMPILER=compiler.name, HOME_VARIABLE=compiler.home_variable, USUAL_HOME=compiler.usual_home
            )
            image = self.add_layer(image, layer, log, {"wrap_compiler.py": (SCRIPTS / "wrap_compiler.py").read_bytes()})
        return image

    def add_layer(self, parent: str, layer: Layer, log: Log, files: Mapping[str, bytes] = {}) -> str:
        """Build a layer on the `parent` image if needed, and return the new id. `files` is the build context."""
        kind = layer.dockerfile.stem
        label = f"LABEL {engine.IMAGE_LABEL}={kind}\n"
        context = {"Dockerfile": layer.dockerfile.read_bytes() + label.encode(), **files}
        arguments = {**layer.arguments, "PARENT": parent}
        key = digest(context, arguments)[:16]
        tag = f"{engine.REPOSITORY}/{kind}:{key}"

        if not self._find_id(tag):
            log.say(f"crosswarp: waiting for the image {tag}")
            with FileLock(cache_dir("locks") / key):
                if not self._find_id(tag):  # another process or thread may have built it while this one waited
                    self._build(tag, kind, context, arguments, log)
        return self._require_id(tag)

    def _with_toolkit(self, variant: Variant, step: Step, log: Log) -> str:
        """Give an image with the variant's gcc and toolkit."""
        image = self._with_installer(variant.backend.debian_suite, log)
        image = self.add_layer(image, own_layer("gcc", GCC=str(gcc_version(variant))), log)
        for layer in variant.backend.image_layers(toolchain(variant, step)):
            image = self.add_layer(image, layer, log)
        return image

    def _with_installer(self, debian_suite: str, log: Log) -> str:
        """Give an image of Debian that can install conda packages."""
        image = self._pull(settings.base_image(debian_suite), log)
        ca_bundle = settings.ca_bundle()
        certificates = ca_bundle.read_bytes() if ca_bundle else b""  # the Dockerfile always copies ca.crt
        image = self.add_layer(image, own_layer("base"), log, {"ca.crt": certificates})
        script = (SCRIPTS / "conda_install.py").read_bytes()
        return self.add_layer(image, own_layer("installer"), log, {"conda_install.py": script})

    def _build(self, tag: str, kind: str, context: Mapping[str, bytes], arguments: Mapping[str, str], log: Log) -> None:
        shown_arguments = " ".join(f"{name}={value}" for name, value in arguments.items())
        verbose.say(f"building the image {tag} from {kind}.Dockerfile, with {shown_arguments}")
        log.say(f"crosswarp: building the `{kind}` layer of the image")
        events = self._client.build(
            fileobj=_as_archive(context),
            custom_context=True,
            tag=tag,
            buildargs={**arguments, **_mirror_arguments(context["Dockerfile"])},
            network_mode=settings.network(),
            rm=True,  # remove intermediate containers after a successful build
            forcerm=True,  # and after a failed build
            decode=True,  # parse the JSON events
        )
        log_progress(events, log, error_prefix=f"could not build the `{kind}` layer of the image")

    def _pull(self, name: str, log: Log) -> str:
        """Pull an image from a registry and return its id. If the engine already has the image, it isn't updated."""
        if not self._find_id(name):
            verbose.say(f"pulling the image {name}")
            log.say(f"crosswarp: pulling {name}")
            error_prefix = f"could not pull {name} (behind a mirror, see CROSSWARP_BASE_IMAGE and the row's `image`)"
            try:
                log_progress(self._client.pull(name, stream=True, decode=True), log, error_prefix)
            except docker.errors.APIError as error:
                raise InfrastructureError(f"{error_prefix}: {error.explanation}") from None
        return self._require_id(name)

    def _find_id(self, name: str) -> str | None:
        """Give an image's id, if the engine has it."""
        if name not in self._id_by_name:
            with suppress(docker.errors.NotFound):
                self._id_by_name[name] = self._client.inspect_image(name)["Id"]
        return self._id_by_name.get(name)

    def _require_id(self, name: str) -> str:
        """Give the id of an image that must already have been pulled or built."""
        image = self._find_id(name)
        if not image:
            raise InfrastructureError(f"the container engine ended its work on {name} without making it")
        return image


def own_layer(kind: str, **arguments: str) -> Layer:
    """Make the Layer for containers/KIND.Dockerfile, with these build arguments."""
    return Layer(DOCKERFILES / f"{kind}.Dockerfile", arguments)


def _mirror_arguments(dockerfile: bytes) -> dict[str, str]:
    """Give the build arguments for the package mirrors that a Dockerfile declares with ARG.

    They aren't hashed into the layer's tag, because a mirror serves the same packages.
    """
    mirrors = {"PIP_INDEX_URL": settings.index_url(), "CROSSWARP_CONDA_CHANNEL": settings.conda_channel()}
    arguments = {}
    for name, url in mirrors.items():
        if url and f"ARG {name}\n".encode() in dockerfile:
            arguments[name] = url
    return arguments


def _as_archive(files: Mapping[str, bytes]) -> io.BytesIO:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    stream.seek(0)
    return stream


def remove_images(client: docker.APIClient) -> int:
    """Remove crosswarp's own images, unless a container or another image uses them. Return the number removed."""
    before = client.images(filters={"label": engine.IMAGE_LABEL})
    # An image can be removed only after the images that were built on it.
    newest_first = sorted(before, key=lambda image: image["Created"], reverse=True)
    for image in newest_first:
        tags = [tag for tag in image.get("RepoTags") or () if tag != _NO_TAG]
        if tags:
            # A user's image that was built on one of crosswarp's inherits the label, so check the tag too.
            names = [tag for tag in tags if _CROSSWARP_TAG.match(tag)]
        else:
            names = [image["Id"]]
        for name in names:
            with suppress(docker.errors.APIError):  # the image is in use
                client.remove_image(name)
    after = client.images(filters={"label": engine.IMAGE_LABEL})
    return len(before) - len(after)
