"""Finds and reads matrix.yaml."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from crosswarp.backends import BACKENDS
from crosswarp.errors import UsageError
from crosswarp.matrix.model import RELEASE_TAGS, WHOLE_PROJECT, Hipify, Matrix, Support
from crosswarp.versions import ANY

if TYPE_CHECKING:
    from crosswarp.matrix.shapes import Fields

FILE_NAME = "matrix.yaml"


def find_root(start: Path) -> Path:
    """Find the nearest folder, from `start` upwards, that has a matrix.yaml or a .git. Default to `start`."""
    start = start.absolute()
    for folder in (start, *start.parents):
        if (folder / FILE_NAME).is_file() or (folder / ".git").exists():
            return folder
    return start


def find_matrix(path: Path | None = None, *, start: Path | None = None, required: bool = True) -> Matrix:
    """Read the file at `path`, or else the one found from `start` (by default, the current folder) upwards.

    If there is no such file and `required` is false, return the default matrix, which supports everything.
    """
    if path is not None:
        return load_matrix(path)
    root = find_root(start or Path.cwd())
    path = root / FILE_NAME
    if path.is_file():
        return load_matrix(path)
    misnamed = path.with_suffix(".yml")
    if misnamed.is_file():
        raise UsageError(f"{misnamed} must be named {FILE_NAME}")
    if required:
        raise UsageError(f"there is no {FILE_NAME} in {root}; run `crosswarp init`, or name yours with --matrix")
    return Matrix(root=root)


def load_matrix(path: Path) -> Matrix:
    """Read and check a matrix.yaml. Any mistake raises a UsageError with its line."""
    # Imported here, so that a project with no matrix.yaml skips the slow import of the YAML library.
    from crosswarp.matrix import schema
    from crosswarp.matrix.document import read_document
    from crosswarp.matrix.rows import read_variants

    try:
        document = read_document(path, os.path.relpath(path))
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}") from None
    top = schema.top_level().read(document, FILE_NAME)

    support = _support(top["support"]) if "support" in top else Support()
    downstream = {name: _support(fields) for name, fields in top.get("downstream", {}).items()}
    defines = {BACKENDS[name]: macros for name, macros in top.get("defines", {}).items()}
    return Matrix(
        root=path.absolute().parent.resolve(),
        path=path.absolute(),
        sources=top.get("sources") or WHOLE_PROJECT,
        exclude=top.get("exclude", ()),
        hipify=top.get("hipify", Hipify.UNKNOWN),
        defines=defines,
        support=support,
        downstream=downstream,
        variants=read_variants(top, support),
        release_tags=top.get("release-tags") or RELEASE_TAGS,
    )


def _support(fields: "Fields") -> Support:
    """Convert the keys of `support`, or of one entry of `downstream`, which has the same keys."""
    toolkits = {}
    for backend in BACKENDS.values():
        if not fields.get(backend.name):
            continue
        if backend.is_gpu:
            toolkits[backend] = fields[backend.name]
        else:
            toolkits[backend] = ANY  # the CPU has no versions, and its key's value is just `true`
    if not toolkits:
        fields.place.refuse('this names no backend; add at least one, like `cuda: ">=11.8"`')
    return Support(
        toolkits=toolkits,
        archs=fields.get("archs", ()),
        torch=fields.get("torch", ANY),
        macros=dict(fields.get("macros", {})),
    )
