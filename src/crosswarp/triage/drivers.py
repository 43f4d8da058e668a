"""Finds what a revert changes in the files that drive a step's tests: build files, scripts and runners' settings."""

import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise

Versions = Callable[[str], tuple[bytes | None, bytes | None]]
"""A file at HEAD, and on reverted HEAD."""

_BUILD_FILE = re.compile(
    r"(GNUm|[Mm])akefile(\..*)?|CMakeLists\.txt|CMake\w*Presets\.json|meson\.build|meson[._]options(\.txt)?"
    r"|BUILD|\.bazelrc|SCons\w+|[Jj]ustfile|Taskfile\.ya?ml|configure(\.ac)?|xmake\.lua|Cargo\.toml|package\.json"
    r"|pyproject\.toml|setup\.(cfg|py)|tox\.(ini|toml)|\.?pytest\.(ini|toml)|noxfile\.py|conftest\.py"
    r"|.*\.(mk|mak|cmake|ninja|bazel|bzl)(\.in)?"
)
_COMPILED = re.compile(r".*\.(c|cc|cpp|cxx|cu|cuh|hip|h|hh|hpp|hxx|inc|inl|f|f90|rs|go|pyx)", re.IGNORECASE)
_WORD = re.compile(r"[\w./+-]+")
# The folder that a script has worked out, as in `$(dirname "$0")/x.sh`. What the build left is not a source.
_COMPUTED_FOLDER = re.compile(r"""(?:\$(?!\{?CROSSWARP_OUT)\{?\w+\}?|\))["']?/""")
_EXECUTED = re.compile(r"""(?:\b(?:(?:ba|da|z)?sh|python[\d.]*|source) +(?:-\w+ +)*["']?|(?<![\w.])\./)([\w./+-]+)""")
_RUNNER_LINE = re.compile(
    rb"^(?![ \t]*(?:import|from) )[^#\n]*\b(?:py\.?test|ctest|unittest)(?:[ \t].*)?$", re.MULTILINE
)
_LOOP_VARIABLE = re.compile(rb"\$[$*@]|\$\{?[a-z]")
_PYTEST_SETTINGS = re.compile(rb"^(?:\xef\xbb\xbf)?\[(?:tool[.:])?pytest.*?(?=^\[\w|\Z)", re.DOTALL | re.MULTILINE)
_STRICTNESS = re.compile(rb"filterwarnings|-W|strict|timeout")
_CTEST_CALL = re.compile(rb"\b(?:add_test|set_tests_properties|gtest_\w+_tests)\s*\([^)]*\)", re.IGNORECASE)


def find_drivers(command: str, build_command: str, files: Collection[str], versions: Versions) -> set[str]:
    """Pick, from a step's `files`, those that decide which tests run.

    They are the build files, what the step's command names, the scripts that the build runs, and whatever the
    scripts among these name in turn. Sources for a compiler are the code under test, whoever names them.
    """
    candidates = [path for path in files if not _COMPILED.fullmatch(path)]
    build_files = {path for path in candidates if _BUILD_FILE.fullmatch(posixpath.basename(path))}
    found = build_files | _named(_words(command), candidates) | _named(_EXECUTED.findall(build_command), candidates)
    unread = list(found)
    while unread:
        path = unread.pop()
        text = b"\n".join(source for source in versions(path) if source).decode(errors="replace")
        new = _named(_words(text), candidates) - found
        found |= new
        unread += new
    return found


def changed_meaning(tests: Sequence[str], drivers: Sequence[str], versions: Versions) -> str | None:
    """Find a driver in which the revert changes what a pass of `tests` means, which their results can't show.

    ctest's name for a test may come to stand for another command. pytest's settings may turn a failure into a
    warning. And of two runs of one test, the revert may drop the one that fails.
    """
    for path in drivers:
        before, after = versions(path)
        if _runner_lines(before or b"") - _runner_lines(after or b""):
            return path
        if before != after and _may_run_a_test_twice(before or b""):
            return path
        if _ctest_calls(tests, before or b"") != _ctest_calls(tests, after or b""):
            return path
        if _strict_settings(before or b"") != _strict_settings(after or b""):
            return path
    return None


def _words(text: str) -> list[str]:
    return _WORD.findall(_COMPUTED_FOLDER.sub(" ", text))


def _named(words: Sequence[str], files: Sequence[str]) -> set[str]:
    """Select the files that these words name, from any folder, by path or as a Python module."""
    endings = set()
    for word in set(words):
        path = posixpath.normpath(word)
        while path.startswith("../"):
            path = path.removeprefix("../")
        module = word.replace(".", "/")
        endings |= {path, f"{module}/__main__.py"}
        if "." in word:  # a bare word would take every `import ops` for a driver
            endings.add(f"{module}.py")
    for flag, module in pairwise(words):
        if flag == "-m":
            endings.add(f"{module}.py")
    named = set()
    for path in files:
        parts = path.split("/")
        if any("/".join(parts[start:]) in endings for start in range(len(parts))):
            named.add(path)
    return named


def _runner_lines(source: bytes) -> set[bytes]:
    """List the lines that start a test runner."""
    return {b" ".join(line.split()) for line in _RUNNER_LINE.findall(source)}


def _may_run_a_test_twice(source: bytes) -> bool:
    """Tell whether a driver starts a runner on several lines, or on one that a loop or a pattern rule fills in."""
    lines = _RUNNER_LINE.findall(source)
    return len(lines) > 1 or any(_LOOP_VARIABLE.search(line) for line in lines)


def _strict_settings(source: bytes) -> list[bytes]:
    settings = b" ".join(_PYTEST_SETTINGS.findall(source))
    if _STRICTNESS.search(settings):
        return settings.split()
    return []


def _ctest_calls(tests: Sequence[str], source: bytes) -> list[list[str]]:
    """List the CMake calls that may define one of these tests, each as its words."""
    calls = []
    for call in _CTEST_CALL.findall(source):
        text = call.decode(errors="replace")
        has_computed_name = "${" in text or text.lower().startswith("gtest_")
        if has_computed_name or not set(tests).isdisjoint(_WORD.findall(text)):
            calls.append(text.split())
    return calls
