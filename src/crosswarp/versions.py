"""Versions and ranges of them. A short version stands for its family: `<=12.4` holds 12.4.1."""

import re
from typing import Self

import msgspec

_NUMBER = r"[vV]?([0-9]{1,10}(?:\.[0-9]{1,10}){0,3})(?:\.[*xX])?"
_CLAUSE = re.compile(rf"(>=|<=|==|!=|~=|>|<|=|)\s*{_NUMBER}(\+?)\s*,?\s*")


class Version(tuple[int, ...]):
    __slots__ = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := re.fullmatch(_NUMBER, text.strip())):
            raise ValueError(f"{text!r} is not a version; write it like 12.4")
        return cls(map(int, match[1].split(".")))

    @classmethod
    def parse_release(cls, text: str) -> "Version":
        """Major and minor, which is all that tells two toolkits apart."""
        version = cls.parse(text)
        if len(version) < 2:
            raise ValueError(f"{text!r} needs its minor version too, like {version}.0")
        return version.release

    @property
    def major(self) -> int:
        return self[0]

    @property
    def minor(self) -> int:
        return self[1] if len(self) > 1 else 0

    @property
    def release(self) -> "Version":
        return Version((self.major, self.minor))

    def __str__(self) -> str:
        return ".".join(map(str, self))


Point = tuple[int, ...]


def _family(version: tuple[int, ...]) -> tuple[Point, Point]:
    """The first version that starts with these numbers, and the first one after them all."""
    zeros = (0,) * (4 - len(version))
    return (*version, *zeros), (*version[:-1], version[-1] + 1, *zeros)


class Range(msgspec.Struct, frozen=True):
    """From `low` up to but not including `high`, less the holes. Points have four numbers; None is an open end."""

    text: str = "*"
    low: Point | None = None
    high: Point | None = None
    holes: tuple[tuple[Point, Point], ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Range":
        text = text.strip()
        if text.lower() in ("*", "any", "true"):
            return ANY
        if not text or _CLAUSE.sub("", text):
            raise ValueError(f'{text!r} is not a version range; write it like ">=12.0" or ">=6.1,<7"')
        lows: list[Point] = []
        highs: list[Point] = []
        holes = []
        for operator, number, plus in _CLAUSE.findall(text):
            version = Version.parse(number)
            first, after = _family(version)
            match ">=" if plus and not operator else operator:
                case ">=":
                    lows.append(first)
                case ">":
                    lows.append(after)
                case "<":
                    highs.append(first)
                case "<=":
                    highs.append(after)
                case "!=":
                    holes.append((first, after))
                case other:
                    lows.append(first)
                    highs.append(_family(version[:-1] or version)[1] if other == "~=" else after)
        low, high = max(lows, default=None), min(highs, default=None)
        if low and high and low >= high:
            raise ValueError(f'no version is in {text!r}: every part must hold, as in ">=11.8,<13"')
        return cls(text, low, high, tuple(holes))

    def __contains__(self, version: tuple[int, ...]) -> bool:
        """Whether the range holds any of the version's family."""
        first, after = _family(version)
        first, after = max(first, self.low or first), min(after, self.high or after)
        for start, end in sorted(self.holes):
            if start <= first < end:
                first = end
        return first < after

    def __str__(self) -> str:
        return self.text


ANY = Range()
