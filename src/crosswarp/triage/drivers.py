"""Finds the files that drive a step's tests, and tells whether a revert changes how they do it.

A *driver* here is a test driver, and has nothing to do with the GPU's. It is a file that decides which tests run, and
how: a Makefile, a CMakeLists.txt, a script, or pytest's settings. A *runner* is pytest, ctest or unittest.

A revert of a driver can turn a step green without fixing anything:

    check:
        pytest tests
        FP8=1 pytest tests       if the revert removes this line, test_scale still passes, but is never run with fp8
"""

import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from crosswarp.sources.script_names import BUILD_SYSTEMS, script_kind
from crosswarp.triage.driver_variables import changed_variables, used_variables


class FileVersions(NamedTuple):
    """A file's content before and after the revert. It is empty where the file doesn't exist."""

    at_head: bytes
    on_revert: bytes


ReadVersions = Callable[[str], FileVersions]
"""Reads both versions of the file at a path."""

# A word of a command that may be a path or a module: `ci/run.sh`, `tools.check`.
COMMAND_WORD = re.compile(r"[\w./+-]+")

# The name of a file with a test runner's settings.
_RUNNER_SETTINGS = re.compile(r"tox\.(ini|toml)|\.?pytest\.(ini|toml)|noxfile\.py|conftest\.py")
# The path of a source for a compiler.
_COMPILED_SOURCE = re.compile(r".*\.(c|cc|cpp|cxx|cu|cuh|hip|h|hh|hpp|hxx|inc|inl|f|f90|rs|go|pyx)", re.IGNORECASE)
# The end of a folder name that a script computes at run time, as in `$HERE/x.sh` or `$(dirname "$0")/x.sh`.
_COMPUTED_FOLDER = re.compile(
    r"""
    (?: \$ (?!\{?CROSSWARP_OUT) \{?\w+\}?    # a variable, but not the build's output, which holds no sources
      | \)                                   # or the end of a $(command)
    )
    ["']? /
    """,
    re.VERBOSE,
)
# A script that a command runs: the `make.sh` of `bash -e make.sh`, or of `./make.sh`.
_EXECUTED_SCRIPT = re.compile(
    r"""
    (?: \b (?: (?:ba|da|z)?sh | python[\d.]* | source ) [ ]+    # an interpreter,
        (?: -\w+ [ ]+ )* ["']?                                  # and its flags
      | (?<![\w.]) \./                                          # or ./
    )
    ([\w./+-]+)
    """,
    re.VERBOSE,
)
# A whole line that starts a test runner, such as `FP8=1 pytest tests`.
_RUNNER_LINE = re.compile(
    rb"""
    ^ (?! [ \t]* (?:import|from) [ ] )    # not Python's `import pytest`
    [^#\n]*                               # and not in a comment
    \b (?: py\.?test | ctest | unittest ) (?: [ \t] .* )? $
    """,
    re.MULTILINE | re.VERBOSE,
)
# A variable that is probably set by a loop or a pattern rule, so that its line runs more than once.
_LOOP_VARIABLE = re.compile(
    rb"""
      \$ [$*@]        # make's `$$bits` in a shell loop, or `$*` and `$@` in a pattern rule
    | \$ \{? [a-z]    # a lower-case shell variable, `$bits` or `${bits}`: settings are usually upper case
    """,
    re.VERBOSE,
)
# Pytest's section of a settings file.
_PYTEST_SECTION = re.compile(
    rb"""
    ^ (?: \xef\xbb\xbf )?          # a byte order mark, if the file starts with one
    \[ (?: tool[.:] )? pytest      # `[pytest]`, `[tool:pytest]` or `[tool.pytest.ini_options]`
    .*? (?= ^\[\w | \Z )           # up to the next heading, or the end of the file
    """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
# A setting of pytest that decides whether a test counts as failed: `filterwarnings = error`, `xfail_strict = true`.
_STRICTNESS_SETTING = re.compile(rb"filterwarnings|-W|strict|timeout")
# A section of pyproject.toml or setup.cfg that is about packaging. It may name pytest, but doesn't run it.
_PACKAGING_SECTION = re.compile(
    rb"""
    ^ \[ (?: project | build-system | dependency-groups | tool\.cibuildwheel | metadata | options )
    [].]                    # the heading ends, as in `[project]`, or goes on, as in `[project.scripts]`
    .*? (?= ^\[\w | \Z )    # up to the next heading, or the end of the file
    """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
# The name of a source or an object file, as a build file lists it: `src/gemm.cu`, `gemm.o`.
_LISTED_SOURCE = re.compile(r"[\w./+-]+\.(?:c|cc|cpp|cxx|cu|cuh|hip|h|hpp|o|py|pyx)(?![\w.])")
# A comment, to the end of its line. Its `#` starts the line or follows a space, unlike that of the shell's `$#`.
_COMMENT = re.compile(r"(?:^|(?<=\s))#.*")
# What is left of `SOURCES += gemm.cu` without the file's name.
_EMPTY_ASSIGNMENT = re.compile(r"\w+ ?\+=")
# A CMake call that defines tests, such as `add_test(NAME sum COMMAND sum)`.
_CTEST_CALL = re.compile(rb"\b(?:add_test|set_tests_properties|gtest_\w+_tests)\s*\([^)]*\)", re.IGNORECASE)


def find_drivers(command: str, build_command: str, files: Collection[str], read: ReadVersions) -> set[str]:
    """Pick, from a step's `files`, those that decide which tests run.

    They are the build files, the files that the step's command names, the scripts that the build runs, and recursively
    the files that any of those name. Compiled sources are never drivers, because they are the code under test.

    For the command `sh ci/test.sh`, where that script runs `python tools/cases.py`, both of those files are drivers.
    """
    candidates = [path for path in files if not _COMPILED_SOURCE.fullmatch(path)]
    drivers = {path for path in candidates if _is_build_file_or_settings(path)}
    drivers |= _files_named(_words(command), candidates)
    drivers |= _files_named(_EXECUTED_SCRIPT.findall(build_command), candidates)

    paths_to_scan = list(drivers)
    while paths_to_scan:
        both_versions = b"\n".join(read(paths_to_scan.pop())).decode(errors="replace")
        new_drivers = _files_named(_words(both_versions), candidates) - drivers
        drivers |= new_drivers
        paths_to_scan += new_drivers
    return drivers


def find_changed_driver(tests: Sequence[str], drivers: Sequence[str], read: ReadVersions) -> str | None:
    """Find a driver in which the revert changes how `tests` are run, in a way that their results would not show."""
    for path in drivers:
        before, after = _without_packaging(read(path))
        # A line that starts a runner is removed or edited. If a test ran twice, the run that failed may be gone.
        if _runner_lines(before) - _runner_lines(after):
            return path
        # With several runs, any real edit may drop one of them, as in `for bits in 8 16` or a list of make's targets.
        if _may_run_a_test_twice(before) and _significant_text(before) != _significant_text(after):
            return path
        # The line that starts the runner may be unchanged while its variables change: `pytest $(OPTIONS)`.
        runner_lines = b" ".join(_runner_lines(before)).decode(errors="replace")
        if used_variables(runner_lines) & changed_variables(_significant_text(before), _significant_text(after)):
            return path
        # A ctest test may keep its name, but run another command.
        if _ctest_calls(tests, before) != _ctest_calls(tests, after):
            return path
        # pytest's settings may turn a failure into a warning.
        if _strictness_settings(before) != _strictness_settings(after):
            return path
    return None


def variables_changed_in(driver: FileVersions) -> set[str]:
    """List the variables of a driver whose values the revert changes."""
    before, after = _without_packaging(driver)
    return changed_variables(_significant_text(before), _significant_text(after))


def changed_lines(driver: FileVersions) -> str:
    """Give the lines that only one version of a driver has."""
    lines = set(driver.at_head.splitlines()) ^ set(driver.on_revert.splitlines())
    return b"\n".join(sorted(lines)).decode(errors="replace")


def _without_packaging(driver: FileVersions) -> FileVersions:
    """Remove the packaging sections, where `pytest >= 8` would look like a line that starts a runner."""
    return FileVersions(_PACKAGING_SECTION.sub(b"", driver.at_head), _PACKAGING_SECTION.sub(b"", driver.on_revert))


def _significant_text(source: bytes) -> str:
    """Give a driver's lines without comments and the names of source files, which ordinary commits change."""
    text = source.decode(errors="replace").replace("\\\n", " ")  # join continued lines
    lines = []
    for line in text.splitlines():
        words = _LISTED_SOURCE.sub("", _COMMENT.sub("", line)).split()
        rest = " ".join(words)
        if rest and not _EMPTY_ASSIGNMENT.fullmatch(rest):
            lines.append(rest)
    return "\n".join(lines)


def _words(text: str) -> list[str]:
    """Split a command or a script into words, without computed folders: `sh $HERE/x.sh` gives `sh` and `x.sh`."""
    return COMMAND_WORD.findall(_COMPUTED_FOLDER.sub(" ", text))


def _files_named(words: Sequence[str], files: Sequence[str]) -> set[str]:
    """Select the files that these words name, by path or as a Python module.

    A script's working folder is unknown, so a word need only match the end of a path: `run.sh` names `ci/run.sh`.
    """
    suffixes = _possible_path_suffixes(words)
    named = set()
    for path in files:
        parts = path.split("/")
        for start in range(len(parts)):
            if "/".join(parts[start:]) in suffixes:
                named.add(path)
    return named


def _possible_path_suffixes(words: Sequence[str]) -> set[str]:
    """List the path suffixes of the files that these words may name: `tools.go` may be `tools/go.py`."""
    suffixes = set()
    for word in set(words):
        path = posixpath.normpath(word)
        while path.startswith("../"):
            path = path.removeprefix("../")
        suffixes.add(path)

        module_path = word.replace(".", "/")
        suffixes.add(f"{module_path}/__main__.py")
        if "." in word:  # with bare words too, every `import ops` would make ops.py a driver
            suffixes.add(f"{module_path}.py")

    for flag, module in pairwise(words):
        if flag == "-m":  # `python -m module`
            suffixes.add(f"{module}.py")
    return suffixes


def _runner_lines(source: bytes) -> set[bytes]:
    """List the lines that start a test runner, with whitespace normalised."""
    return {b" ".join(line.split()) for line in _RUNNER_LINE.findall(source)}


def _may_run_a_test_twice(source: bytes) -> bool:
    """Tell whether a driver starts a runner on several lines, or in a loop or a pattern rule."""
    lines = _RUNNER_LINE.findall(source)
    return len(lines) > 1 or any(_LOOP_VARIABLE.search(line) for line in lines)


def _strictness_settings(source: bytes) -> list[bytes]:
    """Give the words of pytest's settings, if any of those settings decides whether a test fails."""
    settings = b" ".join(_PYTEST_SECTION.findall(source))
    if _STRICTNESS_SETTING.search(settings):
        return settings.split()
    return []


def _ctest_calls(tests: Sequence[str], source: bytes) -> list[list[str]]:
    """List the CMake calls that may define one of these tests, each as its words."""
    calls = []
    for call in _CTEST_CALL.findall(source):
        text = call.decode(errors="replace")
        # With `add_test(NAME ${name} ...)` or `gtest_discover_tests(...)`, any test may come from this call.
        has_computed_name = "${" in text or text.lower().startswith("gtest_")
        names_a_test = not set(tests).isdisjoint(COMMAND_WORD.findall(text))
        if has_computed_name or names_a_test:
            calls.append(text.split())
    return calls


def _is_build_file_or_settings(path: str) -> bool:
    return script_kind(path) in BUILD_SYSTEMS or bool(_RUNNER_SETTINGS.fullmatch(posixpath.basename(path)))
