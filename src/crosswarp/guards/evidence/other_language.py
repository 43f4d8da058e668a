"""Finds the flags and properties with which a script has a `.cu` or `.hip` file compiled as another language."""

import re
from collections.abc import Iterator

from crosswarp.guards.evidence.statements import (
    ANY_FILE,
    SOURCE_PROPERTIES,
    Sign,
    Statement,
    offsets_of,
    statement_at,
)
from crosswarp.guards.evidence.variables import cmake_values
from crosswarp.sources.build_scripts import Script, source_globs

_AS_CXX = (
    re.compile(r"""-(?<!\w-)(?:x|-x|-language)[\s="',;]*(?:c\+\+|c)(?![\w+-])"""),  # -x c++, "-x", "c"
    re.compile(r"/T[Pp]\b"),  # the same, for MSVC
    re.compile(r"CXX_SOURCE_FILE_EXTENSIONS"),
)
_AS_CUDA = (re.compile(r"""-(?<!\w-)x[\s="',;]*cu\b"""),)  # -x cu
# CMake's `LANGUAGE CXX` or `LANGUAGE ${NAME}`, but not its `LINKER_LANGUAGE`.
_LANGUAGE = re.compile(r"""LANGUAGE(?<!_LANGUAGE)\s+"?(?:\$\{(?P<variable>\w+)\}|(?P<word>\w+))""")
# An input of /dev/null or `-`.
_NO_FILE = re.compile(r"""/dev/null|[\s"']-(?:["']|\s|$)""")


def language_signs(script: Script, scripts: list[Script]) -> Iterator[Sign]:
    """Yield a sign for each place where the script chooses the language of some files."""
    as_cxx = offsets_of(_AS_CXX, script)
    as_cuda = offsets_of(_AS_CUDA, script)
    for match in _LANGUAGE.finditer(script.text):
        languages = _languages(match, script, scripts)
        if languages & {"CXX", "C"}:
            as_cxx.append(match.start())
        if "CUDA" in languages:
            as_cuda.append(match.start())

    for offset in as_cxx:
        statement = statement_at(script, offset)
        if not _is_probe(statement):
            yield Sign(statement.files(), f"{script.place(offset)} may compile the file as C++")
    for offset in as_cuda:
        globs = statement_at(script, offset).files()
        if ANY_FILE in globs:
            globs = ["*.hip"]
        hip_globs = [glob for glob in globs if glob.endswith(".hip")]
        yield Sign(hip_globs, f"{script.place(offset)} may compile the file as CUDA")


def _languages(match: re.Match[str], script: Script, scripts: list[Script]) -> set[str | None]:
    """List the languages that a match of `_LANGUAGE` may choose."""
    if match["word"]:
        return {match["word"]}
    languages = cmake_values(match["variable"], scripts)
    # Where it is only an argument of the project's own function, that function's body says what becomes of it.
    if None in languages and SOURCE_PROPERTIES.match(statement_at(script, match.start()).text):
        languages.add("CXX")
    return languages


def _is_probe(statement: Statement) -> bool:
    """Tell whether a command only asks the compiler about itself, as `c++ -x c++ -E /dev/null` does."""
    if source_globs(statement.text) or "$<" in statement.text:
        return False
    # A `-` before the flag may be YAML's, and a pipe may bring a source file.
    return bool(_NO_FILE.search(statement.after)) and not re.search(r"\bcat\b", statement.before)
