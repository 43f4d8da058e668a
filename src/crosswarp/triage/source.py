"""The line that a cause names, and the guards around it."""

from contextlib import suppress

from crosswarp.errors import BadInput
from crosswarp.preprocessor.source import Source
from crosswarp.triage.model import FailingLine

_LONGEST = 500


def source_at(path: str, line: int, data: bytes) -> FailingLine | None:
    lines = data.splitlines()
    if not 0 < line <= len(lines):
        return None
    text = lines[line - 1].decode("utf-8-sig", errors="replace")[:_LONGEST]
    return FailingLine(path=path, line=line, text=text, guards=() if path.endswith(".py") else _guards(data, line))


def _guards(data: bytes, line: int) -> tuple[str, ...]:
    guards: list[str] = []
    with suppress(BadInput):  # the broken nesting may be the very error
        parsed = Source(data)
        branch = parsed.branch_at(parsed.line_starts[line - 1])
        while branch and branch is not parsed.include_guard:
            guards[:0] = [parsed.quote(earlier.directive) for earlier in branch.chain.branches[: branch.index + 1]]
            branch = branch.chain.parent
    return tuple(guards)
