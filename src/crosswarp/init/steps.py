"""The build and the checks of a first matrix."""

import re
import shlex
from pathlib import PurePosixPath

from crosswarp.init import cmake
from crosswarp.init.python import name_of
from crosswarp.init.survey import Survey
from crosswarp.sources import files

MAX_INPUTS = 12
_NOT_BUILT = re.compile(
    r"(?i)\..*|docs?|tests?|examples?|bench(marks?)?|notebooks|assets|dist|build|.*\.(egg-info|md|rst|ipynb|png|lock)"
)
_ALWAYS_READ = re.compile(r"(?i)readme.*|\.gitignore")
OWN_FILES = ("matrix.yaml", "noxfile.py")


def build_commands(survey: Survey, *, rocm: bool) -> list[str]:
    """Empty for a build system that we don't know."""
    folder = "." if survey.folder == "." else f"./{survey.folder}"
    if survey.package:
        return [f'pip wheel -v --no-deps --no-build-isolation {shlex.quote(folder)} -w "$CROSSWARP_OUT"']
    if not survey.has("CMakeLists.txt"):
        return []
    find_torch = 'export CMAKE_PREFIX_PATH=$(python -c "import torch; print(torch.utils.cmake_prefix_path)")'
    return [find_torch] * survey.with_torch + cmake.commands(survey.cmake, folder, rocm=rocm)


def build_requires(survey: Survey) -> list[str]:
    """With what a build backend would have fetched for itself, as the build has no network."""
    declared = list(survey.package.build_requires if survey.package else ())
    tools = [*(cmake.tools(survey.cmake) if survey.cmake else ()), *["torch", "ninja"] * survey.with_torch]
    for tool in tools:
        if name_of(tool) not in map(name_of, declared):
            declared.append(tool)
    return declared


def build_inputs(survey: Survey) -> list[str]:
    """All but the usual names for what is not built, unless a build file speaks of them. Empty is the whole tree."""
    if survey.from_git or survey.sources != (survey.folder,):
        return []
    depth = len(PurePosixPath(survey.folder).parts)
    names = {PurePosixPath(path).parts[depth] for path in files.under(survey.paths, [survey.folder])}
    kept = [
        str(PurePosixPath(survey.folder, name))
        for name in sorted(names - set(OWN_FILES))
        if not _NOT_BUILT.fullmatch(name)
        or (survey.package and _ALWAYS_READ.fullmatch(name))
        or re.search(
            rf"(?:[\"'/]|subdirectory\s*\(\s*){re.escape(name)}[\"'/)\s]|\s{re.escape(name)}/", survey.build_text
        )
    ]
    if len(kept) > MAX_INPUTS or any(
        _is_empty(survey, path) or "\\" in path or not path.isprintable() for path in kept
    ):
        return [] if survey.folder == "." else [survey.folder]
    return kept


def _is_empty(survey: Survey, path: str) -> bool:
    return (survey.root / path).is_dir() and not any((survey.root / path).iterdir())


def empty_submodules(survey: Survey) -> list[str]:
    return [path for path in survey.paths if _is_empty(survey, path)]


def import_command(survey: Survey) -> str | None:
    """Loads each extension module, as a package may hide that one failed. One linked to the driver needs a GPU."""
    if not survey.package or re.search(r"""libraries\W[^\]]{0,200}["']cuda["']|-lcuda\b""", survey.scripts):
        return None
    # torch.ops libraries have no entry point of their own: their package loads them.
    importable = re.search(r"PYBIND11_MODULE|NB_MODULE|PyInit_", survey.source_text)
    names = survey.package.extensions
    modules = names if importable else [name.partition(".")[0] for name in names if "." in name]
    if not modules:
        return None
    return f'python -c "import {", ".join(dict.fromkeys(["torch"] * survey.with_torch + list(modules)))}"'


def tests_folder(survey: Survey) -> str | None:
    folders = (str(PurePosixPath(survey.folder, name)) for name in ("tests", "test"))
    return next((name for name in folders if any(p.endswith(".py") for p in files.under(survey.own, [name]))), None)
