"""Shuffles, masks and ballots that assume 32 lanes."""

import re
from collections.abc import Iterator
from functools import lru_cache

from crosswarp.checks.lint.file import File, arch_in, wide_archs
from crosswarp.findings import Finding
from crosswarp.guards.expression import integer

NARROW_MASK = "narrow-mask"
_SHUFFLE = re.compile(r"(?:shfl_(?:xor|down|up)|SHFL_(?:XOR|DOWN|UP))\w{0,30}\s*(?:<[^<>()]{0,80}>\s*)?\(")
_LOOP = re.compile(r"\bfor\s*\([\w\s]*?(\w+)\s*=\s*(\w+(?:\s*/\s*2)?)\s*;([^;]*);([^;()]*)\)")
_OPERAND = re.compile(r"(%|/|&|>>|<<|\*)\s*\(?\s*(\w+)(\s*-\s*1\b)?")
_REAL_WIDTH = re.compile(r"warp_?size|wave(?:front)?_?size", re.IGNORECASE)
_SYNC = re.compile(
    r"(__(?<!\w__)(?:shfl(?:_xor|_down|_up)?|ballot|any|all|match_any|match_all|reduce_[a-z]+)_sync)\s*\("
)
_BALLOT = r"(?:__ballot(?:_sync)?|__activemask|WARP_BALLOT)\s*\("
_NARROW = r"(?:unsigned(?:\s+int)?|u?int(?:32_t)?)"
_NARROWED = re.compile(
    rf"(?:(?<![\w])(?<!long ){_NARROW}\s+(?:const\s+)?\w+\s*=|\b__(?:popc|ffs|clz|brev)\s*\()\s*{_BALLOT}"
)
_LANE_BIT = re.compile(r"(?<![\w)])(?<!\w\()1[uU]?\s*<<\s*\(?\s*(\w{0,30}[lL]ane\w*)")


def short_shuffles(file: File) -> Iterator[Finding]:
    """A ladder of shuffles whose longest step is 16 covers half of a 64-lane wave."""
    if b"hfl_" not in file.data and b"HFL_" not in file.data:
        return
    code, reported = file.code, set()
    for match, where in file.matches(_SHUFFLE, wide_archs(file.space)):
        offset, arguments = match.start(), code.arguments(match.end() - 1)
        is_masked = "sync" in match[0].lower()
        step, *width = arguments[1 + is_masked :] or [""]
        # A cooperative group's shuffle has the group's width.
        if (
            code.text.endswith((".", "->"), 0, offset)
            or not step
            or (width and not _is_wave(file, width[0], offset, where))
        ):
            continue
        function = code.function_at(offset)
        if function not in reported and _longest_step(file, step, offset, where) == 16:
            reported.add(function)
            if not _works_in_halves(file, where):
                message = f"these shuffles reach across 32 lanes, and a wave on {arch_in(file.space, where)} has 64"
                suggestion = "start at `warpSize / 2`; or, for groups of 32 lanes, pass 32 as the width"
                yield file.hazard(offset, "short-shuffle", message, suggestion)


def _number(file: File, word: str, offset: int, where: int) -> int | None:
    return value[0] if (literal := file.literal(word, offset, where)) and (value := integer(literal)) else None


def _is_wave(file: File, word: str, offset: int, where: int) -> bool:
    return bool(_REAL_WIDTH.search(word)) and _number(file, word, offset, where) in (None, 64)


def _longest_step(file: File, step: str, offset: int, where: int) -> int | None:
    """Of the loop that gives a shuffle its step, or of an unrolled ladder."""
    if step.isdigit():
        steps = _last_arguments(file, *file.code.function_at(offset))
        return 16 if step == "16" and steps >= {"8", "4"} and "32" not in steps else None
    loops = [loop for loop in _LOOP.finditer(file.code.text, max(offset - 600, 0), offset) if loop[1] == step]
    if not loops:
        return None
    _, first, test, change = loops[-1].groups()
    if re.search(r">>|/", change) and re.fullmatch(r"\s*\w+\s*(?:(?:>|!=)\s*0|>=\s*1)?\s*", test):
        word, *halved = first.split("/")
        return (_number(file, word, offset, where) or 0) >> len(halved)
    if re.search(r"<<|\*", change) and (bound := re.fullmatch(r"\s*\w+\s*<(=?)\s*(\w+)\s*", test)):
        return (_number(file, bound[2], offset, where) or 0) >> (not bound[1])
    return None


@lru_cache(maxsize=1)
def _last_arguments(file: File, start: int, end: int) -> set[str]:
    return set(re.compile(r",\s*+([0-9]++)\s*+[,)]").findall(file.code.text, start, end))


@lru_cache(maxsize=1)
def _has_ballot(file: File, start: int, end: int) -> bool:
    return bool(re.compile(_BALLOT).search(file.code.text, start, end))


@lru_cache(maxsize=8)
def _works_in_halves(file: File, where: int) -> bool:
    """Code that numbers its own lanes by 32, and never by the wave's width, is right on either half of a wave."""
    by_32 = by_wave = False
    for match, _ in file.matches(_OPERAND, where):
        (op, word, less_one), offset = match.groups(), match.start()
        if word[0].isdigit():
            by_32 |= (op, word.lower().rstrip("u")) in (
                ("%", "32"),
                ("/", "32"),
                ("&", "31"),
                ("&", "0x1f"),
                (">>", "5"),
            )
        elif re.search("warp|wave|lane", word, re.IGNORECASE) and (op in "%/" or less_one):
            by_32 |= _number(file, word, offset, where) == 32
            by_wave |= _is_wave(file, word, offset, where)
    return by_32 and not by_wave


def narrow_masks(file: File) -> Iterator[Finding]:
    """HIP's `_sync` functions take a 64-bit mask on every arch, and refuse a narrower one."""
    if b"_sync" not in file.data or not _SYNC.search(file.data.decode("latin-1")):
        return
    for match, where in file.matches(_SYNC):
        mask = next(iter(file.code.arguments(match.end() - 1)), "")
        literal = "0" if re.fullmatch(r"~0[uU]?|-1", mask) else file.literal(mask, match.start(), where)
        value = integer(literal) if literal and "l" not in literal.lower() else None
        if value and value[0] < 2**32 and not _is_replaced(file, match[1], where):
            message = f"`{mask}` is a mask for 32 lanes, and HIP's {match[1]} compiles only with one for 64"
            yield file.hazard(match.start(), NARROW_MASK, message, "use a 64-bit mask on ROCm, such as `~0ull`")


def _is_replaced(file: File, name: str, where: int) -> bool:
    """By a macro of the project's, which may drop the mask."""
    return any(site.where & where for site in file.project.sites(name, "")) or bool(file.scope.meanings.changes(name))


def narrow_ballots(file: File) -> Iterator[Finding]:
    if not any(word in file.data for word in (b"_ballot", b"_BALLOT", b"__activemask")):
        return
    wide = wide_archs(file.space)
    for match, where in file.matches(_NARROWED, wide):
        message = f"this keeps 32 bits of a ballot, and a wave on {arch_in(file.space, where)} has 64 lanes"
        suggestion = "hold it in an `unsigned long long`, and count with `__popcll` or `__ffsll`"
        yield file.hazard(match.start(), "narrow-ballot", message, suggestion)
    for match, where in file.matches(_LANE_BIT, wide):
        offset = match.start()
        if _has_ballot(file, *file.code.function_at(offset)) and not _works_in_halves(file, where):
            message = f"this 32-bit shift overflows from lane 32 on, and {arch_in(file.space, where)} has 64 lanes"
            yield file.hazard(offset, "narrow-ballot", message, f"1ull << {match[1]}")
