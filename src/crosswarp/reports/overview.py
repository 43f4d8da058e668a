"""One commit's results, arranged as every format of `crosswarp report` shows them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from crosswarp.errors import Exit
from crosswarp.results import Result, Status, exit_code
from crosswarp.words import count


@dataclass(frozen=True)
class Overview:
    commit: str | None
    results: Sequence[Result]
    warnings: Sequence[str] = ()

    @cached_property
    def steps(self) -> list[str]:
        return list(dict.fromkeys(result.step for result in self.results))

    @cached_property
    def rows(self) -> dict[str, dict[str, Result]]:
        rows: dict[str, dict[str, Result]] = defaultdict(dict)
        for result in self.results:
            rows[result.variant][result.step] = result
        return dict(rows)

    @cached_property
    def exit(self) -> Exit:
        return exit_code(self.results)

    @property
    def failures(self) -> list[list[Result]]:
        """Grouped by cause."""
        groups = defaultdict(list)
        for result in self.results:
            if result.status in (Status.FAILED, Status.ERROR):
                groups[result.cause.fingerprint if result.cause else (result.variant, result.step)].append(result)
        return list(groups.values())

    @property
    def left_out(self) -> dict[tuple[str, bool], list[Result]]:
        """By reason, and by whether that fails the run; those that do come first."""
        groups = defaultdict(list)
        for result in self.results:
            if result.status is Status.NOT_RUN:
                groups[result.reason or "", result.is_missed].append(result)
        return dict(sorted(groups.items(), key=lambda group: not group[0][1]))

    @property
    def undecided(self) -> dict[str, list[Result]]:
        """Benchmarks that gave timings and no verdict, by reason."""
        groups = defaultdict(list)
        for result in self.results:
            if result.status is Status.MEASURED:
                groups[result.reason or "they were not compared"].append(result)
        return dict(groups)

    @property
    def headline(self) -> str:
        blocking = [result for result in self.results if not result.canary]
        if self.exit is Exit.FAILED:
            broken = {result.variant for result in blocking if result.status is Status.FAILED}
            return f"Failed: {len(broken)} of {count(len(self.rows), 'variant')}"
        if owed := sum(result.is_missed or result.status is Status.ERROR for result in blocking):
            return f"Incomplete: no verdict on {count(owed, 'step')}"
        if all(result.status is Status.NOT_RUN for result in self.results):
            return "Nothing needed to run" if all(result.unaffected for result in self.results) else "Nothing ran"
        if measured := sum(result.status is Status.MEASURED for result in self.results):
            return f"No blocking failure, and no verdict on the timings of {count(measured, 'step')}"
        return "No blocking failure" if self.failures else "All that ran passed"

    @property
    def tally(self) -> str:
        counts = Counter(result.status for result in self.results)
        parts = [f"{counts[status]} {status.replace('-', ' ')}" for status in Status if counts[status]]
        on_gpu = sum(bool(result.device) and result.status is not Status.NOT_RUN for result in self.results)
        return f"Steps: {', '.join(parts)}. {on_gpu or 'None'} ran on a GPU."

    @property
    def subject(self) -> str:
        dirty = any(result.dirty for result in self.results)
        return (self.commit or "no commit")[:12] + ", with uncommitted changes" * dirty


def titles(results: Sequence[Result]) -> list[str]:
    return [f"{result.variant} {result.step}" for result in results]
