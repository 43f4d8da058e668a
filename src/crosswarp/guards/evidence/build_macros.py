"""Toolchain macros that a project's build scripts set themselves, as with `-DCUDA_VERSION=0`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from crosswarp.preprocessor.bdd import ALWAYS
from crosswarp.preprocessor.doubts import Doubt
from crosswarp.preprocessor.expansion import Definition
from crosswarp.preprocessor.macro_state import Meaning, Site, Special
from crosswarp.preprocessor.toolchain_macros import GFX, USE_ROCM, Macro, Macros, tables
from crosswarp.sources.build_scripts import Script

# These match the text up to a macro's name.
_FLAG = re.compile(r"""(?<![\w-])(?:[-/]([DU])|--(define|undefine)-macro)[\s="',]*$""")
_DIRECTIVE = re.compile(r"#\s*(define|undef|cmakedefine01|cmakedefine|mesondefine)\s+$")
_CONFIGURATION = re.compile(r"""(?:\.set(?:10)?\(\s*'|AC_DEFINE\w*\(\s*\[?)$""")
_PAIR = re.compile(r"""(?<![\w\]])[(\[]\s*["']$""")
_DEFINITIONS = re.compile(r"defs|defines|definitions|macros|\bdefine\s*=", re.IGNORECASE)
# And these the text after it.
_ASSIGNED = re.compile(r"""=(\d+(?=["']?[\s,;)\]>]|["']?\Z)(?!["']\s*[+%])|\S*)""")
_SECOND = re.compile(r"""["']\s*,\s*["']?([\w.]+)["']?\s*[)\]]""")
_BODY = re.compile(r"""[ \t]+(\d+)[ \t]*(?:\\n|["']|$)""", re.MULTILINE)
_NO_INTEGER = re.compile(r"""["']?(?:\d+\.\d|(?:ON|OFF)\b)""")
_CONTEXT = 300


class _Setting(NamedTuple):
    value: str | None
    """As written. None for an `#undef`, and empty where we can't tell."""


def set_by_scripts(scripts: list[Script], macros: Macros) -> Iterator[Doubt]:
    names = sorted({*tables()["macros"], *macros.version_names})
    # A pattern of many names is slow, and each has one of these in it.
    hints = {"_VERSION", "__gfx", "__GFX", *(name[:6] for name in names if "_VERSION" not in name)}
    word = re.compile(rf"(?:{'|'.join(names)}|{GFX})\b")
    for script in scripts:
        if not any(hint in script.text for hint in hints):
            continue
        for match in word.finditer(script.text):
            setting = _setting(script, match.start(), match.end())
            if setting is None:
                continue
            macro = macros[match[0]]
            meaning = _meaning(macro, setting.value, is_listed=macro.name in macros.listed)
            if meaning is None:
                continue
            site = Site(script.path, script.line(match.start()), ALWAYS, meaning)
            yield Doubt(f"{script.place(match.start())} sets {macro.name}", sites=((macro.name, site),))


def _setting(script: Script, start: int, end: int) -> _Setting | None:
    """Tell what a mention of a macro sets it to, if it sets it."""
    text = script.text
    near = text[max(start - 40, 0) : start]
    assigned = _ASSIGNED.match(text, end)
    value = assigned[1] if assigned else "1"

    flag = _FLAG.search(near)
    if flag:
        if flag[1] == "U" or flag[2] == "undefine":
            return _Setting(None)
        return None if _is_cmake_option(script, start) else _Setting(value)
    if re.search(r"[\w${@]$", near):  # part of a longer name, or a variable of the script's own
        return None

    directive = _DIRECTIVE.search(near)
    if directive:
        return _in_directive(directive[1], text, end)
    if _CONFIGURATION.search(near) or (_PAIR.search(near) and re.search("define[_-]macros", text)):
        second = _SECOND.match(text, end)
        return _Setting(second[1].replace("None", "1") if second else "")

    statement = text[script.statement(start)[0] : start]
    if script.is_cmake:
        is_message = statement.lstrip().lower().startswith("message")
        is_definition = (assigned and not is_message) or "DEFINITIONS" in statement.upper()
    elif near.endswith(("'", '"')):  # an item of a list, which may span lines
        opening = text.rfind("[", max(start - _CONTEXT, 0), start)
        is_definition = opening >= 0 and bool(_DEFINITIONS.search(text[script.statement(opening)[0] : opening]))
    else:
        is_definition = bool(assigned and _DEFINITIONS.search(statement))
    return _Setting(value) if is_definition else None


def _in_directive(keyword: str, text: str, end: int) -> _Setting:
    if keyword == "undef":
        return _Setting(None)
    body = _BODY.match(text, end)
    if body:
        return _Setting(body[1])
    is_bare = keyword in ("define", "cmakedefine") and not text[end:].partition("\n")[0].strip()
    return _Setting("1" if is_bare else "")


def _is_cmake_option(script: Script, offset: int) -> bool:
    """Tell `cmake -DCUDA_VERSION=12`, which sets a variable of CMake's, from a compiler's flag."""
    before = script.text[script.statement(offset)[0] : offset]
    command = re.split(r"&&|;|(?<!\\)\n", before)[-1]
    return bool(re.search(r"(?i)\bcmake(?:\s|[\"']|[_.]args)", command)) and "FLAGS" not in command.upper()


def _meaning(macro: Macro, value: str | None, *, is_listed: bool) -> Meaning | None:
    """Turn a setting into a meaning. None where it is just how such a macro normally comes to be defined."""
    if value is None:
        return Special.UNDEFINED
    if _NO_INTEGER.match(value):  # no `#if` could use it, so it is meant for something else
        return None
    if not macro.follows:
        comes_from_build = macro.name == USE_ROCM or not macro.always
        if comes_from_build and value == "1":
            return None
    if value.isdigit():
        return Definition((value,))
    # The build is the only source of ROCM_VERSION, and `defines` vouches for others.
    if macro.follows == "toolkit" and macro.by_build:
        return None
    return None if is_listed and macro.follows else Special.UNKNOWN
