"""Finds and reads matrix.yaml."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from crosswarp.backends import BACKENDS
from crosswarp.errors import UsageError
from crosswarp.matrix.model import Matrix, Support
from crosswarp.versions import ANY

if TYPE_CHECKING:
    from crosswarp.matrix.shapes import Fields

FILE_NAME = "matrix.yaml"


def find_root(start: Path) -> Path:
    """The nearest folder with a matrix.yaml; without one, the repository's top, or else `start`."""
    start = start.absolute()
    for folder in (start, *start.parents):
        if (folder / FILE_NAME).is_file() or (folder / ".git").exists():
            return folder
    return start


def find_matrix(path: Path | None = None, *, start: Path | None = None, required: bool = True) -> Matrix:
    """Reads the file that was named, or else the one found from `start` (default: the current folder) upwards."""
    if path is None:
        root = find_root(start or Path.cwd())
        path = root / FILE_NAME
        if not path.is_file():
            if path.with_suffix(".yml").is_file():
                raise UsageError(f"{path.with_suffix('.yml')} must be named {FILE_NAME}")
            if not required:
                return Matrix(root=root)
            raise UsageError(f"there is no {FILE_NAME} in {root}; run `crosswarp init`, or name yours with --matrix")
    return load_matrix(path)


def load_matrix(path: Path) -> Matrix:
    from crosswarp.matrix.document import read_document
    from crosswarp.matrix.rows import read_variants
    from crosswarp.matrix.schema import MATRIX

    try:
        top = MATRIX.read(read_document(path, os.path.relpath(path)), FILE_NAME)
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}") from None
    support = _support(top["support"]) if "support" in top else Support()
    return Matrix(
        root=path.absolute().parent.resolve(),
        path=path.absolute(),
        support=support,
        downstream={name: _support(build) for name, build in top.get("downstream", {}).items()},
        defines={BACKENDS[backend]: macros for backend, macros in top.get("defines", {}).items()},
        variants=read_variants(top, support),
        **{key.replace("-", "_"): top[key] for key in ("sources", "exclude", "hipify", "release-tags") if top.get(key)},
    )


def _support(fields: "Fields") -> Support:
    toolkits = {}
    for backend in BACKENDS.values():
        if fields.get(backend.name):
            toolkits[backend] = fields[backend.name] if backend.is_gpu else ANY
    if not toolkits:
        fields.place.refuse('this names no backend; add at least one, like `cuda: ">=11.8"`')
    return Support(
        toolkits=toolkits,
        archs=fields.get("archs", ()),
        torch=fields.get("torch", ANY),
        macros=dict(fields.get("macros", {})),
    )
