"""How each family of tools spreads one error over several lines."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, takewhile

from crosswarp.explain.cause import CauseKind
from crosswarp.explain.lines import LogLine
from crosswarp.explain.paths import SourceLocation
from crosswarp.explain.rules import LogLayout

EXCERPT_LINES = 12


@dataclass(frozen=True)
class Diagnostic:
    """One error, as its tool told it."""

    message: str
    places: list[SourceLocation]
    """From where it happened outwards, to what led there."""
    excerpt: list[str]
    test: str | None = None
    kind: CauseKind | None = None
    relayed: list[str] = field(default_factory=list)
    """Another tool's output within this error, which may hold the real one."""


def _places(pattern: re.Pattern[str], lines: Iterable[str]) -> Iterator[SourceLocation]:
    for text in lines:
        if match := pattern.search(text):
            line = match.groupdict().get("line")
            yield SourceLocation(match["file"], int(line) if line else None)


def _line(line: LogLine, match: re.Match[str]) -> Diagnostic:
    groups = match.groupdict()
    file, number = groups.get("file") or groups.get("owner"), groups.get("line")
    places = [SourceLocation(file, int(number or 0) or None)] if file else []
    return Diagnostic((groups.get("message") or line.text).strip(), places, [line.text], groups.get("test"))


_ECHO = re.compile(r"\d+ \| (.*)")
_NEXT_DIAGNOSTIC = re.compile(
    r"\b(?:error|warning)(?: #[\w-]+)? *: |^\[ *\d+[/%]|errors? (?:detected|generated)|^ninja: "
)
_GCC_PREAMBLE = re.compile(
    r"from \S|: +(?:In |At |(?:recursively )?required |in .constexpr. expansion)|^In (?:member )?function"
)
_GCC_REQUIRED = re.compile(
    r"^(?P<file>[^:]+):(?P<line>\d+):(?:\d+:)? +(?:(?:recursively )?required|in .constexpr. exp)"
)
_GCC_INLINED = re.compile(r"^inlined from .* at (?P<file>[^:]+):(?P<line>\d+)")
_INCLUDED = re.compile(r"^(?:In file included )?from (?P<file>[^:]+):(?P<line>\d+)")
_NOTE = re.compile(r"^(?P<file>[^:]+):(?P<line>\d+):\d+: note: (?:in |while |called by|required )")
_NVCC_INSTANTIATION = re.compile(r"(?: at line (?P<line>\d+) of )(?P<file>.+)$")
_NVCC_11_INSTANTIATION = re.compile(r"^(?P<file>[^:]+)\((?P<line>\d+)\): here$")
_COMPILED = re.compile(r'in the compilation of "(?P<file>[^"]+)"')
_OBJECT = re.compile(r"(?<![^\s:'\[])(?P<file>[^\s:'\[]+\.(?:cu|hip|cpp|cc|c))\.o\b")
_COMMAND = re.compile(r"^(?:\[\d+/\d+\] )?\S*(?:nvcc|hipcc|\+\+)\b.* (?P<file>\S+\.(?:cu|hip))(?: |$)")


def _objects(lines: Iterable[str]) -> list[SourceLocation]:
    """CMake names an object after its source."""
    return [SourceLocation(place.file.rpartition(".dir/")[2]) for place in _places(_OBJECT, lines)]


def _compiled(before: list[str], after: list[str]) -> list[SourceLocation]:
    """The file whose compilation failed. ptxas doesn't say, but ninja and make do."""
    for at, text in enumerate(before):
        if text.startswith("FAILED: "):
            return [*_objects([text]), *_places(_COMMAND, before[at - 1 : at])]
    return _objects([text for text in after[:10] if ": *** [" in text][:1])


def _compiler(line: LogLine, match: re.Match[str]) -> Diagnostic:
    report = _line(line, match)
    after = line.after(400)
    below = list(takewhile(lambda text: not _NEXT_DIAGNOSTIC.search(text), after))
    before = line.before(200)
    # gcc 14 and later echo the source under each "required from".
    above = list(takewhile(lambda text: _GCC_PREAMBLE.search(text) or re.match(r"\d* ?\|", text), before))
    includes = list(_places(_INCLUDED, above))
    if any(text.startswith("from ") for text in above):
        includes.reverse()  # gcc lists the innermost first, clang the outermost
    places = report.places
    echo = _ECHO.match(below[0]) if below else None
    if places and echo:
        places = [replace(places[0], echo=echo[1].strip())]
    places += chain(
        _places(_GCC_REQUIRED, reversed(above)),
        _places(_GCC_INLINED, reversed(above)),
        _places(_NOTE, below),
        _places(_NVCC_INSTANTIATION, below),
        _places(_NVCC_11_INSTANTIATION, below),
        includes,
        list(_places(_COMPILED, after))[:1],
        _compiled(before, after),
    )
    message = report.message
    if echo and re.match(r"#\s*error\b", echo[1].strip()) and not message.startswith("#error"):
        message = f"#error {message}"  # clang prints the text alone
    return Diagnostic(message, places, [*reversed(above[:4]), line.text, *below])


_REFERENCED = re.compile(r"^>>> (?:referenced by|defined at) (?P<file>[^:\s]+)(?::(?P<line>\d+))?")


def _linker(line: LogLine, match: re.Match[str]) -> Diagnostic:
    report = _line(line, match)
    below = list(takewhile(lambda text: text.startswith(">>>"), line.after(EXCERPT_LINES)))
    above = [text for text in line.before(1) if "in function" in text]
    told = [*above, line.text, *below]
    named = [*report.places, *_places(_REFERENCED, below)]
    sources = [place for place in named if not re.search(r"\.(?:o|a|so)\b|\bld$", place.file)]
    return Diagnostic(report.message, [*sources, *_objects(told)], told)


_CMAKE_END = re.compile(r"-- |CMake (?:Error|Warning)|\*\*\* ")
_CMAKE_CALLER = re.compile(r"^(?P<file>[^:]+):(?P<line>\d+) \(\w+\)$")


def _cmake(line: LogLine, match: re.Match[str]) -> Diagnostic:
    body = list(takewhile(lambda text: not _CMAKE_END.match(text), line.after(400)))
    words = [text for text in takewhile(lambda text: not text.startswith("Call Stack"), body) if text]
    message = match["message"].strip() or " ".join(words[:4]) or line.text
    places = [*_line(line, match).places, *_places(_CMAKE_CALLER, body)]
    return Diagnostic(message, places, [line.text, *words], relayed=words)


_FRAME = re.compile(r'^File "(?P<file>[^"]+)", line (?P<line>\d+)')
_EXCEPTION = re.compile(
    r"(?:\w+\.)*(?:[A-Z]\w*)?(?:Error|Exception|Exit|Interrupt|Unavailable|Expired|error)(?:: .*|:?)$"
)
_CHAINED = ("The above exception was the direct cause", "During handling of the above exception")
_BUILD_FRAME = re.compile(r"(?:^|/)(?:setup|build_meta|_in_process)\.py$")


def _with_setup_named(frames: list[SourceLocation]) -> list[SourceLocation]:
    """setuptools runs the text of setup.py, so its frames are of `<string>`. The innermost comes first."""
    runner = next((at for at, frame in enumerate(frames) if frame.file.endswith("setuptools/build_meta.py")), 0)
    if not runner or frames[runner - 1].file != "<string>":
        return frames
    named = [replace(frame, file="setup.py") if frame.file == "<string>" else frame for frame in frames[:runner]]
    return named + frames[runner:]


def _traceback(line: LogLine, match: re.Match[str]) -> Diagnostic:
    after = line.after(2000)
    if line.text.startswith("Fatal"):
        stack = after[next((at for at, text in enumerate(after) if text.startswith("Current thread")), 0) :]
        return Diagnostic(line.text, list(_places(_FRAME, takewhile(bool, stack))), [line.text, *stack])
    if match.groupdict().get("message"):  # a SyntaxError has a place and no "Traceback"
        return replace(_line(line, match), places=list(_places(_FRAME, line.before(3))))
    start, end = 0, None
    for at, text in enumerate(after):
        if end is None and _EXCEPTION.match(text):
            end = at
        elif end is not None and text.startswith(_CHAINED):
            start, end = at, None
        elif end is not None and at > end + 2:
            break
    if end is None:  # an exception with an unusual name, or a log that was cut short
        last = max((at for at, text in enumerate(after[:200]) if _FRAME.match(text)), default=0)
        end = next((at for at in range(last, len(after)) if re.match(r"[\w.]+: ", after[at])), last)
    told = after[start : end + 1]
    frames = _with_setup_named(list(_places(_FRAME, reversed(told))))
    building = any(_BUILD_FRAME.search(frame.file) for frame in frames)
    message = told[-1] if told else line.text
    if message.endswith(":"):
        message = " ".join(after[end : end + 3]).strip()
    kind = None
    if building:
        kind = CauseKind.TOOLCHAIN if message.startswith("ModuleNotFoundError") else CauseKind.COMPILE
    return Diagnostic(message or line.text, frames, told[-EXCERPT_LINES:], kind=kind)


_PYTEST_TITLE = re.compile(r"_+ (?:ERROR (?:collecting|at \w+ of) )?(?P<test>[^_ ].*?|_\w.*?) _+$")
_PYTEST_END = re.compile(r"=+ .* =+$|-+ Captured ")
_PYTEST_FRAME = re.compile(r"^(?P<file>[^\s:][^:]*\.py):(?P<line>\d+):(?: |$)")


def _pytest(line: LogLine, match: re.Match[str]) -> Diagnostic:
    after = line.after(4000)
    title = _PYTEST_TITLE.match(after[0]) if after else None
    rest = after[1:] if title else after
    body = list(takewhile(lambda text: not (_PYTEST_END.match(text) or _PYTEST_TITLE.match(text)), rest))
    if title is None and line.text.startswith("="):  # --tb=line: a failure ends with its place
        body = body[: next((at + 1 for at, text in enumerate(body) if _PYTEST_FRAME.match(text)), len(body))]
    last = body[max((at for at, text in enumerate(body) if text.startswith(_CHAINED)), default=0) :]
    errors = [text[1:].strip() for text in last if text.startswith("E  ")]
    said = errors or [text for text in last if text] or [line.text]
    message = next((text for text in said if _EXCEPTION.match(text)), said[0])
    places = [*_places(_FRAME, reversed(errors)), *_places(_PYTEST_FRAME, reversed(last))]
    places += _places(_FRAME, reversed(last))
    excerpt = [text for text in last if text.startswith(("E  ", ">")) or _PYTEST_FRAME.match(text)]
    return Diagnostic(message, places, excerpt or said, test=title["test"] if title else None, relayed=errors)


READERS: dict[LogLayout, Callable[[LogLine, re.Match[str]], Diagnostic]] = {
    LogLayout.LINE: _line,
    LogLayout.COMPILER: _compiler,
    LogLayout.LINKER: _linker,
    LogLayout.CMAKE: _cmake,
    LogLayout.TRACEBACK: _traceback,
    LogLayout.PYTEST: _pytest,
}
