"""Finds the compiles among a build's programs, and describes them with the fields of `records.model`.

A *job* is one call of a compiler by the build, with all the programs that this starts. Its *root* is the program that
the build called: the launcher, or a driver. A job has one *compile* for each source file.
"""

from __future__ import annotations

import json
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any

from crosswarp.inside.building import commands
from crosswarp.inside.building.headers import MacroUse, read_macro_use
from crosswarp.inside.building.launcher import real_command
from crosswarp.inside.building.programs import Program, ProgramTree, is_launcher
from crosswarp.inside.building.redactor import Redactor
from crosswarp.inside.building.settings import TOOLS, WORKSPACE, BuildSettings

Json = dict[str, Any]

_MOST_KEPT_BYTES = 256 << 10  # of one compile's generated files
# These have their compilers run by a server, or on another machine, where the tracer can't follow.
_DELEGATING_TOOLS = {"sccache", "distcc", "icecc", "bazel", "bazelisk", "buck2", "docker", "podman"}
# In a job, these open a source only to hash it, or to quote it in a message or in debug information.
_QUOTING_TOOLS = {"ccache", "cudafe++", "cicc", "ptxas"}
_PRECOMPILED_HEADER = re.compile(r"\.[gp]ch(?:/|$)")
_KNOWN_LANGUAGES = ("c", "c++", "cuda", "hip")
_OTHER_DIALECTS = {"-lang-asm", "-traditional-cpp"}  # these split a file into other tokens than C does


class IncompleteError(Exception):
    """The build may have compiled something that the trace doesn't show."""


class BuildRecorder:
    def __init__(self, tree: ProgramTree, project_folder: str, settings: BuildSettings, redactor: Redactor) -> None:
        self._redactor = redactor
        self._tree = tree
        self._project_folder = project_folder
        self._settings = settings
        self._jobs: dict[Program | None, list[Program]] = defaultdict(list)
        """The programs of each job, by its root. Those outside any job are under None."""
        for program in tree.programs:
            self._jobs[self._root(program)].append(program)
        self._opened_outside_front_ends: set[str] = set()

    def record(self) -> Json:
        """Describe the build. Raises IncompleteError."""
        self._refuse_delegation()
        for root, programs in self._jobs.items():
            for program in programs:
                if not (root and self._is_part_of_compiler(program)):
                    self._opened_outside_front_ends.update([program.path, *program.opened])

        data = self._opened_outside_front_ends | self._tree.written | self._moved_project_files()
        read_as_data = set(self._names(data))
        compiles = []
        for root, programs in self._jobs.items():
            if root is None:
                continue
            arguments = self._arguments(root)
            is_probe = commands.is_cmake_probe(root.folder)
            if is_probe or root.process.ending != "exited with 0" or commands.only_preprocesses(arguments):
                # Such a job makes no object of the build, but what it finds may steer the build.
                for program in programs:
                    read_as_data.update(self._names(program.opened))
                continue
            for compiled in self._compiles(root, programs):
                if compiled.pop("embeds_files"):
                    read_as_data.update(compiled["opened"])
                compiles.append(compiled | self._call(root, arguments))
        return {
            "folder": self._redactor.text(self._project_folder),
            "compiles": compiles,
            "read": sorted(read_as_data),
            "runs_own_programs": any(map(self._was_made_by_build, self._tree.programs)),
        }

    def _was_made_by_build(self, program: Program) -> bool:
        # What CMake keeps in CMakeFiles/ are its own probes, which hold none of the project's code.
        return program.path in self._tree.written and "/CMakeFiles/" not in program.path

    # Jobs

    def _root(self, program: Program) -> Program | None:
        root = None
        for ancestor in program.lineage():
            if is_launcher(ancestor) or self._is_compiler(ancestor):
                root = ancestor
        return root

    def _is_compiler(self, program: Program) -> bool:
        """Tell whether a program is a real compiler, rather than a shim or the project's script of that name."""
        if program.path in self._tree.project_files or program.path.startswith(TOOLS + "/"):
            return False
        return program.is_front_end or commands.is_driver(program.path)

    def _is_part_of_compiler(self, program: Program) -> bool:
        running = next(program.lineage())  # a thread, or a process that has only forked, runs its parent's program
        return is_launcher(running) or self._is_compiler(running) or os.path.basename(running.path) in _QUOTING_TOOLS

    def _refuse_delegation(self) -> None:
        roots = [root for root in self._jobs if root]
        above_compilers = {ancestor for root in roots for ancestor in root.lineage()}
        for program in self._tree.programs:
            name = os.path.basename(program.path)
            only_asks = len(program.arguments) == 2 and program.arguments[1].startswith("-")  # as with --version
            if name in _DELEGATING_TOOLS and not only_asks:
                raise IncompleteError(f"the build runs {name}, whose compilers can't be watched")
        for program in self._jobs[None]:
            is_asked_for_object = os.path.basename(program.path) == "ccache" and "-c" in program.arguments
            if is_asked_for_object and program not in above_compilers:
                raise IncompleteError("the build took an object from a ccache of its own")

    def _arguments(self, root: Program) -> list[str]:
        if is_launcher(root):
            return real_command(root.arguments[4:], self._settings)  # after `python -IS -c CODE`
        return [root.path, *root.arguments[1:]]

    def _call(self, root: Program, arguments: list[str]) -> Json:
        """Describe how the build called the compiler, which may differ between a compile and its cache hits."""
        is_used = True
        output = commands.last_value(arguments, "-o")
        if output:
            path = os.path.realpath(os.path.join(root.folder, output))
            is_read = path in self._opened_outside_front_ends or path in self._tree.moved
            is_used = is_read or path.startswith(f"{WORKSPACE}/out/")
        return {
            "directory": self._redactor.text(root.folder),
            "arguments": list(map(self._redactor.text, arguments)),
            "is_used": is_used,
        }

    def _compiles(self, root: Program, programs: list[Program]) -> list[Json]:
        """Describe a job's compiles: from its front ends or, after a cache hit, from the trace that was kept."""
        passes_by_source: dict[str, list[Program]] = defaultdict(list)
        for program in programs:
            source = _source(program)
            if source and not _is_ccache_preprocessing(program):
                passes_by_source[source].append(program)
        compiles = []
        for source, passes in passes_by_source.items():
            compiled = self._describe(source, passes, root.folder)
            if compiled["opened"] or compiled["generated"]:  # or else it is the toolkit's own, such as a link stub
                compiles.append(compiled)

        if not root.trace_file:
            return compiles
        if any(program.is_front_end for program in programs):
            _save_trace(root.trace_file, compiles)
            return compiles
        return _load_trace(root.trace_file, ran_compiler=any(map(self._is_compiler, programs)))

    # One compile

    def _describe(self, source: str, passes: list[Program], folder: str) -> Json:
        opened: set[str] = set()
        generated: dict[str, MacroUse | None] = {}
        for program in passes:
            opened.update(program.opened)
            generated.update(program.generated)
        project_files = opened & self._tree.project_files
        # pip's isolated builds install packages in the workspace. Their headers are a library's like any other.
        installed = {path: generated.pop(path) for path in list(generated) if "/site-packages/" in path}
        libraries = [_library_macro_use(path) for path in opened - project_files - generated.keys() - installed.keys()]
        libraries += installed.values()
        own = [*generated.values(), *map(_project_macro_use, project_files - generated.keys())]

        names = set(self._settings.watched_macros)
        for use in filter(None, own):
            names |= use.tested
        untouched = set(names)
        for use in filter(None, [*libraries, *generated.values()]):
            untouched -= use.changed & names

        for program in passes:  # the record can't show that such a macro was defined
            untouched -= {name for name in commands.macros(program.arguments) if self._redactor.text(name) != name}

        language = commands.language(passes[0].arguments, source)
        uses_precompiled_header = any(_PRECOMPILED_HEADER.search(path) for path in opened)
        is_understood = language in _KNOWN_LANGUAGES and source != "-" and not uses_precompiled_header
        is_understood &= _OTHER_DIALECTS.isdisjoint(passes[0].arguments)
        return {
            "source": self._redactor.text(os.path.relpath(os.path.join(folder, source), folder)),
            "language": language,
            "passes": _describe_passes(passes, self._redactor),
            "opened": sorted(self._names(project_files)),
            "generated": _describe_generated(generated, names, folder, self._redactor),
            "untouched": sorted(untouched),
            "is_opaque": not is_understood or None in own or None in libraries,
            "embeds_files": any(use.embeds_files for use in filter(None, own)),
        }

    # The project's files

    def _names(self, paths: Iterable[str]) -> list[str]:
        """Pick the project's files, by their paths in the project."""
        return [path.removeprefix(self._project_folder + "/") for path in paths if path in self._tree.project_files]

    def _moved_project_files(self) -> set[str]:
        """Find the project's files that were moved, alone or with their folder. They may be read under any name."""
        moved = set()
        for path in self._tree.project_files:
            ancestor = path
            while ancestor.startswith(WORKSPACE + "/"):
                if ancestor in self._tree.moved:
                    moved.add(path)
                ancestor = os.path.dirname(ancestor)
        return moved


def _source(program: Program) -> str | None:
    """Find a front end's source file: the first that it opened, if an argument names it. `-` is standard input."""
    if not program.is_front_end:
        return None
    arguments = program.arguments[1:]
    named = set()
    previous = ""
    for word in arguments:
        if not word.startswith("-") and previous not in ("-include", "-imacros", "-include-pch"):
            named.add(os.path.join(program.folder, word))
        previous = word
    is_driver = "clang" in os.path.basename(program.arguments[0]) and arguments[:1] != ["-cc1"]
    real_paths = set(map(os.path.realpath, named))
    for path in program.opened:
        if path in real_paths:
            return path
    if "-" in arguments and program.opened and not is_driver:
        return "-"
    return None


def _is_ccache_preprocessing(front_end: Program) -> bool:
    """Tell whether ccache started this pass only to work out its key."""
    lineage = list(front_end.lineage())
    for program, parent in zip(lineage, lineage[1:]):  # noqa: B905, RUF007 (Python 3.9)
        if os.path.basename(parent.path) == "ccache" and commands.only_preprocesses(program.arguments):
            return True
    return False


def _describe_passes(front_ends: list[Program], redactor: Redactor) -> list[Json]:
    passes = {}
    for program in front_ends:
        arguments = program.arguments
        arch = commands.arch(arguments)
        macros = {redactor.text(name): redactor.value(value) for name, value in commands.macros(arguments).items()}
        folders = [redactor.text(folder) for folder in commands.include_folders(arguments)]
        command = shlex.join([redactor.text(word) for word in [program.path, *arguments[1:]]])
        # nvcc repeats a pass to write a dependency file.
        passes[arch or "", ascii(macros)] = {"arch": arch, "macros": macros, "includes": folders, "command": command}
    return [passes[key] for key in sorted(passes)]


def _describe_generated(
    generated: dict[str, MacroUse | None], names: set[str], folder: str, redactor: Redactor
) -> list[Json]:
    sizes = [len(use.content or b"") for use in generated.values() if use]
    keeps_contents = sum(sizes) <= _MOST_KEPT_BYTES
    described = []
    for path, use in sorted(generated.items()):
        entry: Json = {"path": redactor.text(os.path.relpath(path, folder))}
        if use:
            entry["macros"] = sorted(use.changed & names)
        if use and keeps_contents:
            entry["content"] = redactor.content(use.content)
        described.append(entry)
    return described


@cache
def _library_macro_use(path: str) -> MacroUse | None:
    return read_macro_use(path, is_library=True)


@cache
def _project_macro_use(path: str) -> MacroUse | None:
    return read_macro_use(path)


def _save_trace(path: str, compiles: list[Json]) -> None:
    partial = f"{path}.{os.urandom(8).hex()}"  # other builds share the folder
    with open(partial, "w", encoding="utf-8") as stream:
        json.dump(compiles, stream)
    os.replace(partial, path)


def _load_trace(path: str, *, ran_compiler: bool) -> list[Json]:
    try:
        with open(path, encoding="utf-8") as stream:
            compiles: list[Json] = json.load(stream)
        os.utime(path)  # the traces that were used longest ago are dropped first
    except (OSError, ValueError):
        if ran_compiler:  # it had no use for a front end, as for assembly
            return []
        with open(path, "w"):  # an empty trace makes the next build compile the object again
            pass
        raise IncompleteError("the object cache has lost the trace of an object; the next build will have it") from None
    return compiles
