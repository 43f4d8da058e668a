"""Shuffles, masks and ballots that assume 32 lanes."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from crosswarp.errors import BadInput
from crosswarp.findings import Finding
from crosswarp.preprocessor.configurations import union
from crosswarp.preprocessor.expression import integer
from crosswarp.rules.hazards.rocm_file import File, arch_in, wide_archs

_SHUFFLE = re.compile(r"(?:shfl_(?:xor|down|up)|SHFL_(?:XOR|DOWN|UP))\w*+\s*(?:<[^<>()]*+>\s*)?\(")
_LOOP = re.compile(r"\bfor\s*\([\w\s]*?(\w+)\s*=\s*(\w+(?:\s*/\s*2)?)\s*;([^;]*);([^;()]*)\)")
_OPERAND = re.compile(r"(%|/|&|>>|<<|\*)\s*\(?\s*(\w+)(\s*-\s*1\b)?")
_BY_32 = (("%", "32"), ("/", "32"), ("&", "31"), ("&", "0x1f"), (">>", "5"))
_ABOUT_THREADS = re.compile(r"thread|tid|lane|warp|wave", re.IGNORECASE)
_REAL_WIDTH = re.compile(r"warp_?size|wave(?:front)?_?size", re.IGNORECASE)
_SYNC = re.compile(
    r"(__(?<!\w__)(?:shfl(?:_xor|_down|_up)?|ballot|any|all|match_any|match_all|reduce_[a-z]+)_sync)\s*\("
)
_BALLOT = r"(?:__ballot(?:_sync)?|__activemask|WARP_BALLOT)\s*\("
_NARROW = r"(?:unsigned(?:\s+int)?|u?int(?:32_t)?)"
_NARROWED = re.compile(
    rf"(?:(?<![\w])(?<!long ){_NARROW}\s+(?:const\s+)?\w+\s*=|\b__(?:popc|ffs|clz|brev)\s*\()\s*{_BALLOT}"
)
_LANE_BIT = re.compile(r"(?<![\w)])(?<!\w\()1[uU]?\s*<<\s*\(?\s*(\w*[lL]ane\w*)")


def short_shuffles(file: File) -> Iterator[Finding]:
    """A ladder of shuffles whose longest step is 16 covers half of a 64-lane wave."""
    if b"hfl_" not in file.data and b"HFL_" not in file.data:
        return
    code, reported = file.code, set()
    for match, where in file.matches(_SHUFFLE, wide_archs(file.space)):
        offset = match.start()
        step, *width = _step_and_width(file, match)
        # A cooperative group's shuffle has the group's width.
        if (
            code.text.endswith((".", "->"), 0, offset)
            or not step
            or (width and not _is_wave(file, width[0], offset, where))
        ):
            continue
        function = code.function_at(offset)
        if function not in reported and _longest_step(file, step, offset, where) == 16:
            if file.on_rocm(offset):
                reported.add(function)
            if not _works_in_halves(file, where):
                message = f"these shuffles reach across 32 lanes, and a wave on {arch_in(file.space, where)} has 64"
                suggestion = "start at `warpSize / 2`; or, for groups of 32 lanes, pass 32 as the width"
                yield file.hazard(offset, "short-shuffle", message, suggestion)


def _step_and_width(file: File, shuffle: re.Match[str]) -> list[str]:
    """List a shuffle's arguments after its mask and its value. A missing step is empty."""
    first = 2 if "sync" in shuffle[0].lower() else 1
    return file.code.arguments(shuffle.end() - 1)[first:] or [""]


def _number(file: File, word: str, offset: int, where: int) -> int | None:
    """Find the integer that a word is in all these configurations."""
    numbers = {integer(value) for value in file.values(word, offset, where)}
    number = numbers.pop() if len(numbers) == 1 else None
    return number[0] if number else None


def _is_wave(file: File, word: str, offset: int, where: int) -> bool:
    return bool(_REAL_WIDTH.search(word)) and _number(file, word, offset, where) in (None, 64)


def _longest_step(file: File, step: str, offset: int, where: int) -> int | None:
    """Of the loop that gives a shuffle its step, or of an unrolled ladder."""
    if step.isdigit():
        steps = _steps(file, *file.code.function_at(offset))
        return 16 if step == "16" and steps >= {"8", "4"} and "32" not in steps else None
    loops = _loops(file, *file.code.function_at(offset)).get(step, [])
    before = bisect_right(loops, offset, key=re.Match.end)
    if not before:
        return None
    _, first, test, change = loops[before - 1].groups()
    if re.search(r">>|/", change) and re.fullmatch(r"\s*\w+\s*(?:(?:>|!=)\s*0|>=\s*1)?\s*", test):
        word, *halved = first.split("/")
        return (_number(file, word, offset, where) or 0) >> len(halved)
    if re.search(r"<<|\*", change) and (bound := re.fullmatch(r"\s*\w+\s*<(=?)\s*(\w+)\s*", test)):
        return (_number(file, bound[2], offset, where) or 0) >> (not bound[1])
    return None


@lru_cache(maxsize=1)
def _loops(file: File, start: int, end: int) -> dict[str, list[re.Match[str]]]:
    """Collect a function's loops, by their variable."""
    loops: dict[str, list[re.Match[str]]] = {}
    for loop in _LOOP.finditer(file.code.text, start, end):
        loops.setdefault(loop[1], []).append(loop)
    return loops


@lru_cache(maxsize=1)
def _steps(file: File, start: int, end: int) -> set[str]:
    """Collect the steps of a function's shuffles."""
    return {_step_and_width(file, shuffle)[0] for shuffle in _SHUFFLE.finditer(file.code.text, start, end)}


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
            if (op, word.lower().rstrip("u")) in _BY_32:
                # Other things come in 32s too, such as the bits of a word.
                by_32 |= bool(_ABOUT_THREADS.search(file.code.text, file.statement_start(offset), offset))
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
        values = file.values(mask, match.start(), where)
        narrow = union(when for value, when in values.items() if _is_narrow(value))
        other = union(when for value, when in values.items() if not _is_narrow(value))
        if narrow & ~other and not _is_replaced(file, match[1], where) and not _is_overloaded(file, match[1], where):
            message = f"`{mask}` is a mask for 32 lanes, and HIP's {match[1]} compiles only with one for 64"
            yield file.hazard(match.start(), "narrow-mask", message, "use a 64-bit mask on ROCm, such as `~0ull`")


def _is_narrow(mask: str) -> bool:
    if re.fullmatch(r"~ ?0[uU]?|- ?1", mask):
        return True
    value = integer(mask)
    return bool(value and value[0] < 2**32 and "l" not in mask.lower())


def _is_replaced(file: File, name: str, where: int) -> bool:
    """By a macro of the project's, which may drop the mask."""
    return any(site.where & where for site in file.project.sites(name, "")) or bool(file.scope.meanings.changes(name))


@lru_cache(maxsize=16)
def _is_overloaded(file: File, name: str, where: int) -> bool:
    """Whether the file, or a header that it includes, gives ROCm a function of this name with a 32-bit mask."""
    project = file.project
    declaration = re.compile(rf"\b__device__\b[^;{{}}()=]*\b{name}\s*\(\s*(?:const\s+)?{_NARROW}\b(?!\s+long\b)")
    included = project.includes.reach([file.path])
    headers = [path for path in project.index.lines if included & project.includes.bits([path])]
    for path in dict.fromkeys([file.path, *headers]):
        if declaration.search(project.read_or_skip(path).decode("latin-1")):
            with suppress(BadInput):
                if any(File(project, path).matches(declaration, where)):
                    return True
    return False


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
