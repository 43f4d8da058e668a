"""Finds the toolchain macros that a project's build scripts set themselves, as with `-DCUDA_VERSION=0`."""

import re
from collections.abc import Iterator

from crosswarp.guards.evidence.statements import Statement, lines_with, statement_at
from crosswarp.preprocessor import (
    ALWAYS,
    GFX,
    USE_ROCM,
    Definition,
    Doubt,
    Macro,
    Macros,
    Meaning,
    Site,
    Special,
    macro_table,
)
from crosswarp.sources.build_scripts import Script

_Setting = str | Special
"""What a script does to a macro: gives it a value as written, gives it one that we can't read, or undefines it."""

# These match the text just before a macro's name.
_NEAR = 40
_FLAG = re.compile(r"""(?<![\w-])([-/][DU]|--(?:define|undefine)-macro)[\s="',]*$""")  # -D, /U, "-D", "
_LONGER_NAME = re.compile(r"[\w${@]$")  # MY_, or the ${ of a script's own variable
_DIRECTIVE = re.compile(r"#\s*(define|undef|cmakedefine01|cmakedefine|mesondefine)\s+$")
_CONFIGURATION = re.compile(r"""(?:\.set(?:10)?\(\s*'|AC_DEFINE\w*\(\s*\[?)$""")  # Meson's conf.set(', and autoconf
_PAIR = re.compile(r"""(?<![\w\]])[(\[]\s*["']$""")  # the start of ("NAME", "0")

# These match the text just after it.
# `=0`. The number counts as the whole value only where nothing is joined to it.
_ASSIGNED = re.compile(r"""=(\d+(?=["']?[\s,;)\]>]|["']?\Z)(?!["']\s*[+%])|\S*)""")
_SECOND_ITEM = re.compile(r"""["']\s*,\s*["']?([\w.]+)["']?\s*[)\]]""")  # the rest of ("NAME", "0")
_KEY = re.compile(r"""["'](?:\s*:|\]\s*=(?!=))\s*(?:["']?(\d+)["']?\s*[,}\n])?""")  # of {"NAME": 0} or ["NAME"] = 0
_NUMBER_BODY = re.compile(r"""[ \t]+(\d+)[ \t]*(?:\\n|["']|$)""", re.MULTILINE)  # of #define NAME 0

# Words that show a list or a table to be one of macros.
_DEFINITIONS = re.compile(r"defs|defines|definitions|macros|\bdefine\s*=|configuration|-D[{%]", re.IGNORECASE)
_NOT_FAR = 1000
_NO_INTEGER = re.compile(r"""["']?(?:\d+\.\d|(?:ON|OFF)\b)""")  # 12.4, ON

_CMAKE = re.compile(r"""\bcmake(?:\s|["']|[_.]args)""", re.IGNORECASE)
# Another list in the same call, as in `build(cmake_args=[...], cflags=[`.
_LIST_OF_FLAGS = re.compile(r"""(?:flags|opts|compile_args)["']?\s*[=:]\s*\[""", re.IGNORECASE)
_COMMAND_BREAK = re.compile(r"&&|;|(?<!\\)\n")
# One argument that sets something: `-DA=1`, `-DA="x y"` or `"-DA=x y"`. An open quote runs to the end of the text,
# and so does a value that Python goes on to join with `+`.
_ARGUMENT = re.compile(
    r"""
    "[-\w:]+=[^"]*(?:"(?:\s*[+%.].*)?)? | '[-\w:]+=[^']*(?:'(?:\s*[+%.].*)?)?
    | [-\w:]+= (?: \\?"[^"]*"? | \\?'[^']*'? | \\[ ] | [^\s"'] )*
    """,
    re.VERBOSE,
)


def set_by_scripts(scripts: list[Script], macros: Macros) -> list[Doubt]:
    """List a doubt for each meaning that the scripts give to a macro. Its first place is the reason."""
    doubts: dict[tuple[str, Meaning], Doubt] = {}
    for script, mention in _mentions(scripts, macros):
        setting = _setting(script, mention)
        if setting is None:
            continue
        macro = macros[mention[0]]
        meaning = _meaning(macro, setting, is_listed=macro.name in macros.listed)
        if meaning is None or (macro.name, meaning) in doubts:
            continue
        site = Site(script.path, script.line(mention.start()), ALWAYS, meaning)
        reason = f"{script.place(mention.start())} sets {macro.name}"
        doubts[macro.name, meaning] = Doubt(reason, sites=((macro.name, site),))
    return list(doubts.values())


def _mentions(scripts: list[Script], macros: Macros) -> Iterator[tuple[Script, re.Match[str]]]:
    """Yield each mention of a toolchain macro in the scripts."""
    names = sorted({*macro_table()["macros"], *macros.version_names})
    pattern = re.compile(rf"(?:{'|'.join(names)}|{GFX})\b")
    # A pattern of many names is slow, so it gets only the lines that have one of these pieces of them.
    hints = {"_VERSION", "__gfx", "__GFX"}
    hints |= {name[:5] for name in names if "_VERSION" not in name}

    for script in scripts:
        for start, end in lines_with(hints, script.text):
            for mention in pattern.finditer(script.text, start, end):
                yield script, mention


def _setting(script: Script, mention: re.Match[str]) -> _Setting | None:
    """Tell what a mention of a macro sets it to. None if it doesn't set it."""
    text = script.text
    start, end = mention.span()
    near = text[max(start - _NEAR, 0) : start]
    assigned = _ASSIGNED.match(text, end)
    value = assigned[1] if assigned else "1"

    flag = _FLAG.search(near)
    if flag:
        if flag[1] in ("-U", "/U", "--undefine-macro"):
            return Special.UNDEFINED
        if _is_cmake_option(statement_at(script, start - len(flag[0]))):
            return None
        return value
    if _LONGER_NAME.search(near):
        return None

    directive = _DIRECTIVE.search(near)
    if directive:
        return _set_by_directive(directive[1], text, end)
    if _CONFIGURATION.search(near) or (_PAIR.search(near) and re.search("define[_-]macros", text)):
        second = _SECOND_ITEM.match(text, end)
        if not second:
            return Special.UNKNOWN
        return second[1].replace("None", "1")  # setuptools' way to write a bare -D

    is_quoted = near.endswith(("'", '"'))
    if not (assigned or is_quoted or script.is_cmake):
        return None
    key = _KEY.match(text, end)
    if key and script.is_bracketed:
        # In Meson, such a table may become a header anywhere else in the script.
        if script.path.endswith("meson.build") or _is_about_macros(statement_at(script, start)):
            return key[1] or Special.UNKNOWN
        return None
    if _is_among_definitions(script, start, is_assigned=bool(assigned)):
        return value
    return None


def _is_among_definitions(script: Script, offset: int, *, is_assigned: bool) -> bool:
    """Tell whether a `NAME` or `NAME=0` without a `-D` is an item in a list of macros."""
    statement = statement_at(script, offset)
    before = statement.before
    if script.is_cmake:
        is_message = before.lstrip().lower().startswith("message")
        return (is_assigned and not is_message) or "DEFINITIONS" in before.upper()
    if _is_about_macros(statement):
        return True
    # In JSON and YAML, a list that spans lines has its name on the line that opens it.
    opening = script.text.rfind("[", 0, offset)
    is_in_list = opening > script.text.rfind("]", 0, offset)
    return is_in_list and bool(_DEFINITIONS.search(statement_at(script, opening).before))


def _is_about_macros(statement: Statement) -> bool:
    """Tell whether a statement says, in its first line or not far above, that it lists macros."""
    first_line = statement.before.partition("\n")[0]
    # A table of thousands of lines is bound to have such a word somewhere.
    return bool(_DEFINITIONS.search(first_line) or _DEFINITIONS.search(statement.before[-_NOT_FAR:]))


def _set_by_directive(keyword: str, text: str, name_end: int) -> _Setting:
    """Read a directive in a header's template, or in a header that a script writes."""
    if keyword == "undef":
        return Special.UNDEFINED
    number = _NUMBER_BODY.match(text, name_end)
    if number:
        return number[1]
    rest_of_line = text[name_end:].partition("\n")[0]
    if keyword in ("define", "cmakedefine") and not rest_of_line.strip():
        return "1"
    return Special.UNKNOWN


def _is_cmake_option(statement: Statement) -> bool:
    """Tell whether the `-D` at which a statement is split sets a variable of CMake's, and not a macro.

    It does in `cmake -DCUDA_VERSION=12`, but not in `cmake -DCMAKE_CXX_FLAGS="-O2 -DCUDA_VERSION=12"`.
    """
    command = statement.before
    if not statement.script.is_bracketed:
        command = _COMMAND_BREAK.split(command)[-1]
    cmake = _CMAKE.search(command)
    if not cmake:
        return False
    arguments = command[cmake.end() :]
    if _LIST_OF_FLAGS.search(arguments):
        return False
    return all(argument.end() < len(arguments) for argument in _ARGUMENT.finditer(arguments))


def _meaning(macro: Macro, setting: _Setting, *, is_listed: bool) -> Meaning | None:
    """Turn a setting into a meaning. None where it is just how such a macro normally comes to be defined."""
    if setting is Special.UNDEFINED:
        return setting
    if isinstance(setting, str):
        if _NO_INTEGER.match(setting):  # no `#if` could use it, so it is meant for something else
            return None
        is_switch_of_build = not macro.follows and (macro.name == USE_ROCM or not macro.always)
        if is_switch_of_build and setting == "1":
            return None
        if setting.isdigit():
            return Definition((setting,))
    # The value is computed. Only the build can define ROCM_VERSION, and `defines` vouches for other versions.
    if macro.follows == "toolkit" and macro.by_build:
        return None
    if is_listed and macro.follows:
        return None
    return Special.UNKNOWN
