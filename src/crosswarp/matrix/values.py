"""Parsers for the single values of matrix.yaml. Each raises ValueError with the fix."""

import posixpath
import re
from collections.abc import Callable

from crosswarp.matrix.model import AUDIT, BUILD, IMAGE_PYTHON, Hipify
from crosswarp.versions import Version

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}
_SHIFTS = {"k": 10, "m": 20, "g": 30, "t": 40}


def _matching(pattern: str, advice: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text.strip(), re.ASCII):
            raise ValueError(f"{text!r} {advice}")
        return text.strip()

    return parse


name = _matching(r"[A-Za-z0-9][\w.+-]{0,99}", "can't be a name; use up to 100 ASCII letters, digits and . _ + -")
identifier = _matching(r"[A-Za-z_]\w*", "can't be the name of a variable or macro; use letters, digits and _")
define = _matching(r"[A-Za-z_]\w*(=.*)?", "is not a macro; write NAME or NAME=VALUE")
system_package = _matching(r"[a-zA-Z0-9][\w.+:=~*-]*", "is not a package name; list each package on its own")
conda_package = _matching(r"[a-z0-9][\w.-]*(=[\w.*]+)?", "is not a conda package; write it like libcufft-dev")
image = _matching(r"\w[\w.:/@-]*", "is not an image name; write it like repository/name:tag")
command = _matching(r"(?s).+", "is empty; give the command to run")


def check_name(text: str) -> str:
    if text.lower() in (BUILD, AUDIT):
        raise ValueError(f"`{text}` is a step of every variant; give the check another name")
    return name(text)


def requirement(text: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*", text):  # the usual case, without a slow import
        return text
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return str(Requirement(text))
    except InvalidRequirement:
        raise ValueError(f'{text!r} is not a Python requirement; write it like "numpy>=2,<3", in quotes') from None


def relative_path(text: str) -> str:
    path = posixpath.normpath(text.strip().replace("\\", "/"))
    if path.startswith("/") or path.split("/")[0] == "..":
        raise ValueError(f"{text!r} is outside the project; give a path below the folder of matrix.yaml")
    return path


def hipify(text: str) -> Hipify:
    if text.lower() in ("false", "no", "off", "none"):
        return Hipify.NO
    if text.lower() != "torch":
        raise ValueError(f"write torch or false, not {text!r}")
    return Hipify.TORCH


def python(text: str) -> str:
    if text == IMAGE_PYTHON:
        return text
    if (version := Version.parse_release(text)) < (3, 9):
        raise ValueError(f"Python {version} is too old; the oldest is 3.9")
    return str(version)


def gcc(text: str) -> int:
    return Version.parse(text).major


def seconds(text: str) -> float:
    match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) *(|s|sec|seconds?|m|min|minutes?|h|hours?)", text.strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f"{text!r} is not a time; write it like 90s, 20m or 2h")
    return float(match[1]) * _SECONDS[match[2][:1]]


def size(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) *([kmgt])i?b?", text.strip().lower())
    if not match or (count := int(float(match[1]) * (1 << _SHIFTS[match[2]]))) < 6 << 20:
        raise ValueError(f"{text!r} is not a size of 6M or more; write it like 512M or 8G")
    return count


def percentage(text: str) -> float:
    match = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]+)?) *%", text.strip())
    if not match or not 0 < float(match[1]) <= 100:
        raise ValueError(f"{text!r} is not a percentage above 0 and up to 100; write it like 3%")
    return float(match[1]) / 100
