"""Works out the build and the checks of a first matrix."""

import re
import shlex
from pathlib import PurePosixPath

from crosswarp.backends import Backend
from crosswarp.init import cmake
from crosswarp.init.python import package_name
from crosswarp.init.survey import Survey
from crosswarp.sources import files

_MOST_INPUTS = 12
"""A longer list of `inputs` would be hard to read and to keep right, so the whole folder is used instead."""
_WRITTEN_BY_INIT = {"matrix.yaml", "noxfile.py"}
# The usual names of files and folders that a build doesn't read.
_NOT_BUILT = re.compile(
    r"""\..* | docs? | tests? | examples? | bench(marks?)? | notebooks | assets | dist | build
      | .*\.(egg-info|md|rst|ipynb|png|lock)""",
    re.IGNORECASE | re.VERBOSE,
)
# Python's build backends put the README in the metadata, and some choose the package's files by .gitignore.
_READ_BY_PACKAGING = re.compile(r"readme.*|\.gitignore", re.IGNORECASE)
# `libraries=["cuda"]` or `-lcuda`
_LINKS_DRIVER = re.compile(r"""libraries\W[^\]]{0,200}["']cuda["']|-lcuda\b""")
# What makes a library a Python module, with pybind11, nanobind or the C API.
_MODULE_ENTRY_POINT = re.compile(r"PYBIND11_MODULE|NB_MODULE|PyInit_")
_SHOW_TORCH_TO_CMAKE = 'export CMAKE_PREFIX_PATH=$(python -c "import torch; print(torch.utils.cmake_prefix_path)")'


def build_commands(survey: Survey, backends: list[Backend]) -> list[str]:
    """Write the lines of the build's script. There are none for a build system that `init` doesn't know."""
    if not survey.has_known_build:
        return []
    # Without the `./`, pip would take a folder's name for that of a package to download.
    folder = "." if survey.folder == "." else f"./{survey.folder}"
    if survey.package:
        return [f'pip wheel -v --no-deps --no-build-isolation {shlex.quote(folder)} -w "$CROSSWARP_OUT"']
    commands = cmake.commands(survey.cmake_text, folder, backends)
    if survey.with_torch:
        commands.insert(0, _SHOW_TORCH_TO_CMAKE)
    return commands


def build_requires(survey: Survey) -> list[str]:
    """List the build's Python packages. As a build has no network, they include the tools that it would fetch."""
    requirements: list[str] = []
    if survey.package:
        requirements += survey.package.build_requires

    tools = []
    if survey.cmake_text:
        tools += cmake.tools(survey.cmake_text)
    if survey.with_torch:
        tools += ["torch", "ninja"]
    for tool in tools:
        present = {package_name(requirement) for requirement in requirements}
        if package_name(tool) not in present:
            requirements.append(tool)
    return requirements


def check_requires(survey: Survey) -> list[str]:
    """List the Python packages that the project needs once it is installed."""
    if not survey.package:
        return []
    return list(survey.package.dependencies)


def build_inputs(survey: Survey) -> list[str]:
    """List the build's `inputs`: all in its folder but docs, tests and the like. An empty list means everything."""
    # With files missing, git would call the checkout dirty, and that would show in the version.
    if survey.asks_git:
        return []
    if survey.matrix.sources != (survey.folder,):  # the build reaches outside its folder
        return []

    folder = PurePosixPath(survey.folder)
    names = set()
    for path in files.under(survey.paths, [survey.folder]):
        names.add(PurePosixPath(path).relative_to(folder).parts[0])
    inputs = [str(folder / name) for name in sorted(names - _WRITTEN_BY_INIT) if _may_be_built(survey, name)]

    if len(inputs) <= _MOST_INPUTS and all(_can_be_an_input(survey, path) for path in inputs):
        return inputs
    if survey.folder == ".":
        return []
    return [survey.folder]


def _may_be_built(survey: Survey, name: str) -> bool:
    """Tell whether the build may read a file or folder that lies directly in its own folder."""
    if not _NOT_BUILT.fullmatch(name):
        return True
    if survey.package and _READ_BY_PACKAGING.fullmatch(name):
        return True
    # A build file names it as a path: `"tests"`, `x/tests/y`, `add_subdirectory(tests)` or ` tests/y`.
    escaped = re.escape(name)
    as_a_path = rf"(?:[\"'/]|subdirectory\s*\(\s*){escaped}[\"'/)\s]|\s{escaped}/"
    return bool(re.search(as_a_path, survey.build_text))


def _can_be_an_input(survey: Survey, path: str) -> bool:
    """Tell whether a run would accept this path as an entry of `inputs`."""
    return path.isprintable() and "\\" not in path and not survey.is_empty_folder(path)


def import_command(survey: Survey) -> str | None:
    """Write a check that imports each compiled module by name, since its package may hide that one failed to load."""
    if not survey.package:
        return None
    if _LINKS_DRIVER.search(survey.packaging_text):  # such a module loads only where there is a GPU
        return None

    modules = list(survey.package.extensions)
    if not _MODULE_ENTRY_POINT.search(survey.source_text):
        # A library for `torch.ops` can't be imported. Its package loads it.
        modules = [name.partition(".")[0] for name in modules if "." in name]
    if not modules:
        return None
    if survey.with_torch:  # an extension finds torch's libraries only once torch is loaded
        modules.insert(0, "torch")
    names = ", ".join(dict.fromkeys(modules))
    return f'python -c "import {names}"'


def tests_folder(survey: Survey) -> str | None:
    """Find the folder of the project's Python tests."""
    for name in ("tests", "test"):
        folder = str(PurePosixPath(survey.folder, name))
        if any(path.endswith(".py") for path in files.under(survey.own_paths, [folder])):
            return folder
    return None
