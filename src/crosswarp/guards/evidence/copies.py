"""Finds the scripts that give a `.cu` or `.hip` file a C++ name, by a copy, a link or a generated `#include`."""

import re
from collections.abc import Iterator

from crosswarp.guards.evidence.statements import (
    ANY_FILE,
    DEVICE_NAME,
    Sign,
    Statement,
    offsets_of,
    spelled_files,
    statement_at,
)
from crosswarp.guards.evidence.variables import assignments_behind
from crosswarp.sources.build_scripts import Script, source_globs

_CXX_EXTENSION = r"(?:cpp|cxx|cc|c)\b(?![.(])"
_CXX_SUFFIX = rf"\.{_CXX_EXTENSION}"
_HAS_CXX_NAME = re.compile(_CXX_SUFFIX)
# A C++ name that a script may make. `*.cpp` only lists files that exist, and `$(SOURCES:.cpp=.o)` takes a suffix off.
_NEW_CXX_NAME = re.compile(rf"\.(?<!\*\.)(?<!subst %\.){_CXX_EXTENSION}(?!=)")
# One whose stem is computed: `${name}.cpp`, `$name.cpp`, `stem + ".cpp"`.
_COMPUTED_CXX_NAME = re.compile(rf"""(?:[}})]|\$\w+|%s|\+\s*["']\w*|suffix\(["']){_CXX_SUFFIX}""")

# A change of suffix is a sign by itself.
_SUFFIX_CHANGE = re.compile(
    rf"""
    (?i: subst | replace | \bsub | \bs(?=/) | rename ) [^\n]{{0,20}}? \.(?:cu|hip) \W{{1,8}}? (?<!\*){_CXX_SUFFIX}
    | \.(?:cu|hip) (?: =%? | \}} ) {_CXX_SUFFIX}       # $(SOURCES:.cu=.cpp), ${{file%.cu}}.cpp
    | {_CXX_SUFFIX} \s*:[ \t]* \S+\.(?:cu|hip)\b       # %.cpp: %.cu
    | with_suffix\(["'] {_CXX_SUFFIX}
    """,
    re.VERBOSE,
)

# A shell command that writes its last word. It captures the arguments.
_COMMAND = re.compile(
    r"""
    (?: (?<![\w./-]) (?: cp | ln | mv | install | rsync ) | -E\s+(?: copy\w* | create_\w+link | rename )
        | (?<![\w./-]) (?: cat | sed ) (?= [^\n;&]* > ) )
    [ \t]+ ( (?: \\\n | [^\n;&] )+ )
    """,
    re.VERBOSE,
)
_COMMAND_STARTS = tuple(map(re.compile, ("cp ", "ln ", "mv ", "install ", "rsync ", "-E ", "cat ", "sed ")))
# Where a command ends inside a CMake call or a string.
_COMMAND_END = re.compile(r"""\s(?:DEPENDS|COMMAND|COMMENT|VERBATIM|WORKING_DIRECTORY)\b|["'],\s*$|\s\|\|""")
# A function of CMake, Meson, Bazel or Python that copies, links, renames or writes a file.
_CALLS = (
    re.compile(r"configure_file\s*\("),
    re.compile(r"CONFIGURE_FILE\s*\("),
    re.compile(r"\(\s*(?:COPY_FILE|CREATE_LINK|RENAME|GENERATE)\b"),
    re.compile(r"copy(?:2|_?file)?\((?!\))"),
    re.compile(r"link(?<!unlink)(?<!readlink)(?<!islink)(?:_to)?\("),
    re.compile(r"rename\("),
    re.compile(r"move(?<!remove)\("),
    re.compile(r"custom_target(?<!add_custom_target)\("),
    re.compile(r"expand_template\("),
    re.compile(r"write_(?:text|bytes)\(.*read_"),
)

# An `#include` that a script writes. It captures the name.
_WRITTEN_INCLUDE = re.compile(r"""#include[ \t]*\\?["<]?([^\s"'>\\]*)""")
# A name that is a placeholder to its end: `${file}`, `$file`, `$<`, `@FILE@`, `{file}`, `%s`.
_ENDS_COMPUTED = re.compile(r"(?:[})@]|\$\w+|\$<|%s)$")


def copy_signs(script: Script) -> Iterator[Sign]:
    """Yield a sign for each place where the script may give a source file a C++ name."""
    names_device_files = bool(DEVICE_NAME.search(script.text))
    # Python and its like are mostly about other things, so they must at least mention such files.
    if script.is_bracketed and not names_device_files:
        return
    yield from _written_includes(script)
    if not _HAS_CXX_NAME.search(script.text):
        return

    copies = [*_commands(script), *_calls(script)]
    if names_device_files:
        copies += _suffix_changes(script)
    for offset, globs in copies:
        yield Sign(globs, f"{script.place(offset)} may copy the file to a C++ name")


def _written_includes(script: Script) -> Iterator[Sign]:
    for match in _WRITTEN_INCLUDE.finditer(script.text):
        name = match[1]
        if DEVICE_NAME.search(name):
            yield Sign(spelled_files(name), f"{script.place(match.start())} includes it in another file")
        elif _ENDS_COMPUTED.search(name) and not script.path.endswith((".h.in", ".hpp.in", ".cuh.in", ".cu.in")):
            yield Sign([ANY_FILE], f"{script.place(match.start())} may include it in another file")


def _suffix_changes(script: Script) -> Iterator[tuple[int, list[str]]]:
    """Yield the offset of each change of suffix, with the files that it may apply to."""
    # The pattern is slow, so it gets only the lines that have a C++ name.
    line_end = 0
    for name in _HAS_CXX_NAME.finditer(script.text):
        if name.start() < line_end:
            continue
        line_start = script.text.rfind("\n", 0, name.start()) + 1
        line = script.text[line_start : name.end() + 200].partition("\n")[0]
        line_end = line_start + len(line)
        if (DEVICE_NAME.search(line) or "with_suffix" in line) and _SUFFIX_CHANGE.search(line):
            yield name.start(), [ANY_FILE]


def _commands(script: Script) -> Iterator[tuple[int, list[str]]]:
    """Yield the offset of each shell command that writes a C++ name, with the files that it may read."""
    for offset in offsets_of(_COMMAND_STARTS, script):
        command = _COMMAND.match(script.text, offset)
        if not command:
            continue
        words = _COMMAND_END.split(command[1])[0].split()
        if not words:
            continue
        statement = statement_at(script, offset)
        destination = words[-1]
        if "$@" in destination or "$(OUTS)" in destination:
            # The output of a Makefile's rule, or of Bazel's genrule.
            destination = statement.make_target or statement.text
        if _may_be_cxx_name(destination, statement):
            yield offset, spelled_files(" ".join(words[:-1]))


def _calls(script: Script) -> Iterator[tuple[int, list[str]]]:
    """Yield the offset of each call that writes a C++ name, with the files that it may read."""
    for offset in offsets_of(_CALLS, script):
        statement = statement_at(script, offset)
        if not _may_be_cxx_name(statement.text, statement):
            continue
        if script.is_cmake:
            yield offset, spelled_files(statement.text)
        else:
            yield offset, [ANY_FILE]


def _may_be_cxx_name(text: str, statement: Statement) -> bool:
    """Tell whether a piece of a statement has a new C++ name, itself or through its variables."""
    if _NEW_CXX_NAME.search(text):
        return True
    if not _NEW_CXX_NAME.search(statement.script.text):
        return False
    # A variable that is followed by more of a path gives only the folder.
    text = re.sub(r"\$[{(]?\w+[)}]?/", "", text)
    for assignment in assignments_behind(text, statement.script, others=[]):
        if _COMPUTED_CXX_NAME.search(assignment):
            return True
        # Several names are a list of the project's sources, not the name of a copy.
        if _NEW_CXX_NAME.search(assignment) and len(source_globs(assignment)) == 1:
            return True
    return False
