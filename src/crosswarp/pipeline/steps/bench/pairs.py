"""Runs a benchmark command on two builds, in fresh processes each time."""

import filecmp
import random
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from crosswarp.bench.revision import WAY_OUT, NoBaseline
from crosswarp.bench.timings import Timing
from crosswarp.inside import SCRIPTS
from crosswarp.pipeline import verdicts
from crosswarp.pipeline.attempt import Attempt
from crosswarp.results import Status
from crosswarp.runtimes import workspace
from crosswarp.runtimes.base import Runtime
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Job, Outcome, Sandbox
from crosswarp.storage import temporary_folder

NEW, OLD = "new", "old"
_BUILT = ("site/", "out/")
_ROUNDS_PER_TURN = 10
_SHORTEST_TURN, _LONGEST_TURN = 0.025, 1.0

Times = dict[str, Timing]


class Stopped(Exception):
    """The new build's benchmarks ran once, but not again."""

    def __init__(self, verdict: verdicts.StepOutcome) -> None:
        self.verdict = verdict


def by_name(timings: Iterable[Timing]) -> Times:
    return {timing.name: timing for timing in timings}


def turn_length(timings: Collection[Timing]) -> float | None:
    """A pause spoils the round that it falls in, and GPU work that is still queued spoils the other side's next.

    A median shrugs those off while they are few. None where they would not be, or would go into a mean.
    """
    longest = max(timing.round_seconds or _LONGEST_TURN for timing in timings)
    turn = max(_SHORTEST_TURN, _ROUNDS_PER_TURN * longest)
    return turn if turn <= _LONGEST_TURN else None


class Pairs:
    def __init__(self, attempt: Attempt, runtime: Runtime, sandbox: Sandbox, job: Job, old: Mapping[str, Path]) -> None:
        """`job` runs the new build; `old` has the files that it would get with the other."""
        self._attempt, self._runtime, self._sandbox, self._job = attempt, runtime, sandbox, job
        self._files = {NEW: job.files, OLD: _old_files(job, old)}

    def alone(self, side: str) -> Times:
        """Raises Stopped or NoBaseline."""
        attempt = self._attempt
        with self._run(replace(self._job, files=self._files[side])) as (outcome, log, evidence):
            # The old build may well fail the benchmarks of something new, and time the rest.
            if side == OLD and (times := _times(evidence)):
                return times
            verdict = verdicts.judge(attempt.step, outcome, log, evidence, attempt.context.snapshot)
            if verdict["status"] is Status.MEASURED:
                return by_name(verdict["timings"])
            if side == NEW:
                attempt.log.restart()
            attempt.log.write(log.path.read_bytes())
        if side == NEW:
            raise Stopped(verdict)
        why = verdict["cause"].message if "cause" in verdict else verdict["reason"]
        raise NoBaseline(f"the baseline can't run these benchmarks: {why}; {WAY_OUT}")

    def in_sequence(self) -> dict[str, Times]:
        return {side: self.alone(side) for side in _shuffled()}

    def in_turns(self, turn: float) -> dict[str, Times]:
        """A side that failed, for whatever reason, has no times."""
        job, places = self._job, dict(zip(_shuffled(), "ab", strict=True))
        files = {f"src/{at}/{name}": path for side, at in places.items() for name, path in self._files[side].items()}
        driver = ["python3", "-IS", "turns.py", str(turn), ",".join(workspace.FOLDERS), *places.values()]
        both = replace(
            job,
            command=shlex.join([*driver, *workspace.entry(job.command)]),
            files={**files, "src/turns.py": SCRIPTS / "turns.py"},
            timeout=job.timeout and 2 * job.timeout,
            memory=job.memory and 2 * job.memory,
        )
        with self._run(both) as (_, _, evidence):
            return {side: _times(evidence / place) for side, place in places.items()}

    @contextmanager
    def _run(self, job: Job) -> Iterator[tuple[Outcome, Log, Path]]:
        with temporary_folder(self._attempt.folder) as folder:
            with Log(folder / "log", self._attempt.passed_on) as log:
                outcome = self._runtime.run(self._sandbox, replace(job, take={"evidence": folder / "evidence"}), log)
            yield outcome, log, folder / "evidence"


def _old_files(job: Job, old: Mapping[str, Path]) -> dict[str, Path]:
    """List the files of the baseline's side.

    The command may find a file in the sources before the build's copy of it. There too, it must be the old one.
    """
    files = dict(old)
    for name, path in job.files.items():
        if not name.startswith("src/"):
            continue
        if name.removeprefix("src/") in job.command.split():
            files[name] = path  # the benchmark itself, even if the build ships it
            continue
        for built in _places_in_build(name):
            if built in old and built in job.files and _same_file(path, job.files[built]):
                files[name] = old[built]
                break
    return files


def _places_in_build(source: str) -> Iterator[str]:
    """Name where a build may have put a source: `src/python/pkg/ops.py` may be `site/pkg/ops.py`."""
    parts = source.removeprefix("src/").split("/")
    for start in range(len(parts)):
        for folder in _BUILT:
            yield folder + "/".join(parts[start:])


def _same_file(one: Path, other: Path) -> bool:
    return one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)


def _shuffled() -> list[str]:
    """A fair coin makes each pair's ratio symmetric about the truth, whatever going first is worth."""
    return random.SystemRandom().sample([NEW, OLD], 2)


def _times(evidence: Path) -> Times:
    try:
        return by_name(verdicts.timings_in(evidence))
    except ValueError:
        return {}
