"""Completes a record from what a build's job reported: with what it depends on, and with where its copies came from."""

import posixpath
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from crosswarp.matrix.model import Variant
from crosswarp.records.holding import forwarded_hashes, outline
from crosswarp.records.model import BuildRecord, Compile, settings_hash
from crosswarp.sources import files
from crosswarp.sources.hipified_names import hipified_names


def complete(
    observed: BuildRecord, variant: Variant, inputs: Mapping[str, str], sources: Path, outputs: Iterable[Path]
) -> BuildRecord:
    """Complete a record. `inputs` has the hash of each of the build's inputs, whose files are in `sources`."""
    compiled = {path for one_compile in observed.compiles for path in one_compile.opened}
    read = set(observed.read)

    outlines = {}
    if not observed.runs_own_programs:
        for path in compiled - read:
            hashed = outline((sources / path).read_bytes())
            if hashed:
                outlines[path] = hashed
    copies = _Copies(read)
    compiles = []
    for one_compile in map(copies.with_originals, observed.compiles):
        if one_compile.opened or one_compile.originals or one_compile.is_used:  # or else it only tried the compiler out
            compiles.append(one_compile)
    return replace(
        observed,
        compiles=sorted(compiles, key=lambda one_compile: (one_compile.source, one_compile.arguments)),
        read=sorted(read),
        shipped=_shipped(read, sources, outputs),
        settings=settings_hash(variant),
        variables=forwarded_hashes(variant),
        inputs=dict(inputs),
        outlines=dict(sorted(outlines.items())),
    )


class _Copies:
    """Matches generated files by name with the sources that the build read: `hip/k.hip` with `cuda/k.cu`."""

    def __init__(self, read: Iterable[str]) -> None:
        self._by_stem: dict[str, list[tuple[str, str]]] = defaultdict(list)
        """For a file name without suffixes: each path that a copy may have, with its original."""
        for original in read:
            if original.endswith(files.C_FAMILY):
                for copy in {original, *hipified_names(original)}:
                    self._by_stem[_stem(copy)].append((copy, original))

    def with_originals(self, compiled: Compile) -> Compile:
        generated = [
            replace(file, originals=self._originals(compiled.locate(file.path))) for file in compiled.generated
        ]
        # A build that compiles copies of its sources has copies of all its headers too, which would swell the record.
        if any(file.originals and file.path == compiled.source for file in generated):
            generated = [replace(file, content=None) if file.originals else file for file in generated]
        return replace(compiled, generated=generated)

    def _originals(self, path: str) -> list[str]:
        """Pick the sources of that name whose paths end most like this one."""
        likeness: dict[str, int] = {}
        for copy, original in self._by_stem.get(_stem(path), ()):
            if copy.endswith(files.COMPILED) == path.endswith(files.COMPILED):  # `k.h` is no copy of `k.cu`
                likeness[original] = max(likeness.get(original, 0), _shared_ending(copy, path))
        return sorted(original for original in likeness if likeness[original] == max(likeness.values()))


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def _shared_ending(first: str, second: str) -> int:
    """Score two paths by how many of their last folders are the same, and then by whether their names are."""
    *first_folders, first_name = first.split("/")
    *second_folders, second_name = second.split("/")
    shared = posixpath.commonprefix([first_folders[::-1], second_folders[::-1]])
    return 2 * len(shared) + (first_name == second_name)


def _shipped(read: Iterable[str], sources: Path, outputs: Iterable[Path]) -> list[str]:
    """Pick the files that have the name and size of an output, or of a member of a wheel."""
    delivered = set()
    for output in outputs:
        delivered.add((output.name, output.stat().st_size))
        if output.suffix == ".whl" and zipfile.is_zipfile(output):
            with zipfile.ZipFile(output) as wheel:
                delivered.update((posixpath.basename(member.filename), member.file_size) for member in wheel.filelist)
    return sorted(path for path in read if (posixpath.basename(path), (sources / path).lstat().st_size) in delivered)
