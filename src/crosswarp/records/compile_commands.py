"""Writes a record as the compile_commands.json that editors read, with the user's own paths."""

import json
import posixpath
import re
from pathlib import Path

from crosswarp.records.model import WORKSPACE_MARK, BuildRecord, Compile
from crosswarp.sources import files
from crosswarp.storage import remove_tree, replacing

COMPILE_COMMANDS = "compile_commands.json"
_GENERATED_FOLDER = "generated"
# An option whose value is a path, with the value if that is in the same word: `-I`, `-Isrc`, `-isystem=src`.
_PATH_OPTION = re.compile(r"(-I|-isystem|-iquote|-idirafter|-include|-imacros)(=?)(.*)", re.DOTALL)


def write_compile_commands(record: BuildRecord, root: Path, folder: Path) -> None:
    """Write the file into `folder`, and beside it the small headers that the build generated."""
    if (folder / _GENERATED_FOLDER).is_symlink():
        (folder / _GENERATED_FOLDER).unlink()
    remove_tree(folder / _GENERATED_FOLDER)
    paths = _UserPaths(record, root, folder / _GENERATED_FOLDER)
    entries = []
    for compiled in record.compiles:
        paths.write_generated(compiled)
        for source in _sources(compiled, paths):
            arguments = _arguments(compiled, source, paths)
            entries.append({"directory": str(root), "file": source, "arguments": arguments})
    with replacing(folder / COMPILE_COMMANDS) as partial:
        partial.write_text(json.dumps(entries, indent=1) + "\n")


def is_written_for(root: Path, folder: Path) -> bool:
    """Tell whether the file in `folder` has the paths of the project in `root`, which may have moved since."""
    return f'"directory": {json.dumps(str(root))},'.encode() in (folder / COMPILE_COMMANDS).read_bytes()


class _UserPaths:
    """Maps paths in the build's workspace to paths on the user's machine."""

    def __init__(self, record: BuildRecord, root: Path, generated_folder: Path) -> None:
        self.root = root
        self._record = record
        self._generated_folder = generated_folder

    def of(self, path: str) -> str:
        """Give the project's own file or folder if it has one there, else the place for what the build generated."""
        if path == self._record.folder or path.startswith(f"{self._record.folder}/"):
            own = self.root / posixpath.relpath(path, self._record.folder)
            if own.exists():
                return str(own)
        return self.generated(path)

    def is_in_project(self, path: str) -> bool:
        return self.of(path) != self.generated(path)

    def generated(self, path: str) -> str:
        return path.replace(WORKSPACE_MARK, str(self._generated_folder))

    def write_generated(self, compiled: Compile) -> None:
        for file in compiled.generated:
            path = compiled.locate(file.path)
            # A record may come from another machine, so it gets no say in where we write.
            if file.content is not None and path.startswith(f"{WORKSPACE_MARK}/"):
                target = Path(self.generated(path))
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(file.content.encode("latin-1", errors="replace"))


def _sources(compiled: Compile, paths: _UserPaths) -> list[str]:
    """Give the file that the user edits: for a copy, such as hipify's, that is its original."""
    for file in compiled.generated:
        if file.path == compiled.source and file.originals:
            return [str(paths.root / original) for original in file.originals]
    if compiled.source == "-":
        return []
    return [paths.of(compiled.locate(compiled.source))]


def _arguments(compiled: Compile, source: str, paths: _UserPaths) -> list[str]:
    """Rewrite a command so that it compiles one source, and can run in the project's folder."""
    generated_paths = [compiled.locate(file.path) for file in compiled.generated]
    # The folders in which an `#include` may find a generated file: that file's own, and those that options name.
    searched_folders = [posixpath.dirname(path) for path in generated_paths]
    arguments = []
    option_before = None
    for word in compiled.arguments:
        option = _PATH_OPTION.fullmatch(word)
        prefix, value = "", word
        if option:
            prefix, value = option[1] + option[2], option[3]
        path = compiled.locate(value)
        if option_before or (option and value):
            searched_folders.append(path)
            # A forced header may be one that the compiler looks for in the include folders.
            is_found = paths.is_in_project(path) or any(f"{each}/".startswith(f"{path}/") for each in generated_paths)
            arguments.append(prefix + (paths.of(path) if is_found else paths.generated(value)))
        elif word.startswith("-") or not word.endswith(files.COMPILED):
            is_source = path == compiled.locate(compiled.source)
            arguments.append(source if is_source else paths.generated(word))
        elif source not in arguments:  # any other source of the same command has an entry of its own
            arguments.append(source)
        option_before = option if not value else None

    for folder in dict.fromkeys(searched_folders):
        if paths.is_in_project(folder) and any(path.startswith(f"{folder}/") for path in generated_paths):
            arguments.append(f"-I{paths.generated(folder)}")
    return arguments
