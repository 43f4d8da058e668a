"""Runs a benchmark command on the new build and on the old one (the baseline), in fresh processes each time.

One run of each *side* makes a *pair*. The sides run either in sequence or *in turns*: both are started, and one is
paused while the other runs, so that both see the same noise. A *round* is one batch of calls that the benchmark times.
"""

import filecmp
import random
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from crosswarp.bench.revision import NO_BASELINE_ADVICE, NoBaseline
from crosswarp.bench.timings import Timing
from crosswarp.inside import SCRIPTS
from crosswarp.pipeline.attempt import Attempt
from crosswarp.pipeline.outcome import StepOutcome
from crosswarp.pipeline.steps.judging import judge, timings_in
from crosswarp.results import Status
from crosswarp.runtimes import workspace
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import BASH, Job, Outcome
from crosswarp.storage import temporary_folder

# The two sides of a pair.
NEW = "new"
OLD = "old"

_ROUNDS_PER_TURN = 10
_SHORTEST_TURN_SECONDS = 0.025
_LONGEST_TURN_SECONDS = 1.0

Times = dict[str, Timing]
"""One run's timings, by the benchmark's name."""


class NewBuildFailed(Exception):
    """The new build's benchmarks ran once, but failed when they ran again."""

    def __init__(self, outcome: StepOutcome) -> None:
        self.outcome = outcome


def by_name(timings: Iterable[Timing]) -> Times:
    return {timing.name: timing for timing in timings}


def turn_length(timings: Collection[Timing]) -> float | None:
    """Choose for how many seconds one side runs while the other is paused. None if they should not take turns.

    Each switch spoils two rounds: the paused one, and the other side's next round, which waits for queued GPU work.
    The median ignores spoiled rounds only if they are few, so a turn must span many rounds.
    """
    turn_seconds = _SHORTEST_TURN_SECONDS
    for timing in timings:
        if not timing.round_seconds:  # it has too few rounds, or is a mean
            return None
        turn_seconds = max(turn_seconds, _ROUNDS_PER_TURN * timing.round_seconds)
    if turn_seconds > _LONGEST_TURN_SECONDS:
        return None
    return turn_seconds


class _FinishedJob(msgspec.Struct, frozen=True):
    ending: Outcome
    log: Log
    evidence: Path


class Pairs:
    def __init__(self, attempt: Attempt, job: Job, old_files: Mapping[str, Path]) -> None:
        """`job` runs the new build. `old_files` are the files that it would get with the old one."""
        self._attempt = attempt
        self._job = job
        self._files = {NEW: job.files, OLD: _with_old_copies_in_sources(job, old_files)}

    def time_side(self, side: str) -> Times:
        """Time one side. If it fails, this raises NewBuildFailed or NoBaseline."""
        attempt = self._attempt
        with self._run(replace(self._job, files=self._files[side])) as finished:
            if side == OLD:
                # Use the baseline's timings even if it failed: it may only lack a newly benchmarked feature.
                times = _times_if_any(finished.evidence)
                if times:
                    return times
            outcome = judge(attempt.step, finished.ending, finished.log, finished.evidence, attempt.context.snapshot)
            if outcome.status is Status.MEASURED:
                return by_name(outcome.timings)
            if side == NEW:
                attempt.log.restart()  # the cause's line number counts from the start of this run's output
            attempt.log.write(finished.log.path.read_bytes())

        if side == NEW:
            raise NewBuildFailed(outcome)
        why = outcome.reason
        if outcome.cause:
            why = outcome.cause.message
        raise NoBaseline(f"the baseline can't run these benchmarks: {why}; {NO_BASELINE_ADVICE}")

    def in_sequence(self) -> dict[str, Times]:
        """Time one side after the other."""
        return {side: self.time_side(side) for side in _sides_in_random_order()}

    def in_turns(self, turn_seconds: float) -> dict[str, Times]:
        """Time both sides in one job, where inside/turns.py lets them take turns. A side that fails has no times."""
        # Each side has a whole workspace of its own, in a folder that is named after its place in the order.
        first, second = _sides_in_random_order()
        folders = {first: "a", second: "b"}
        files = {"src/turns.py": SCRIPTS / "turns.py"}
        for side, folder in folders.items():
            for name, path in self._files[side].items():
                files[f"src/{folder}/{name}"] = path

        # `-IS` keeps the project's Python settings and site packages out of the driver's own process.
        driver = ["python3", "-IS", "turns.py", str(turn_seconds), ",".join(workspace.FOLDERS), *folders.values()]
        command = shlex.join([*driver, *workspace.shell_argv(self._job)])
        joint_job = replace(self._job, command=command, runner=BASH, files=files)
        # The job holds two runs, so it gets twice the limits.
        if joint_job.timeout:
            joint_job = replace(joint_job, timeout=2 * joint_job.timeout)
        if joint_job.memory:
            joint_job = replace(joint_job, memory=2 * joint_job.memory)
        with self._run(joint_job) as finished:
            return {side: _times_if_any(finished.evidence / folder) for side, folder in folders.items()}

    @contextmanager
    def _run(self, job: Job) -> Iterator[_FinishedJob]:
        """Run a job with a log of its own, so that hundreds of pairs don't fill the check's."""
        attempt = self._attempt
        assert attempt.sandbox
        with temporary_folder(attempt.folder) as folder:
            evidence = folder / "evidence"
            with Log(folder / "log", attempt.forwarded_variables) as log:
                ending = attempt.runtime.run(attempt.sandbox, replace(job, copy_out={"evidence": evidence}), log)
            yield _FinishedJob(ending, log, evidence)


def _with_old_copies_in_sources(job: Job, old_files: Mapping[str, Path]) -> dict[str, Path]:
    """List the old side's files, replacing each source file that the build ships unchanged with the old build's copy.

    Both sides run in the current sources. If the command loaded such a file from there, both would time the new code.
    """
    files = dict(old_files)
    for name, path in job.files.items():
        if not name.startswith("src/"):
            continue
        if name.removeprefix("src/") in job.command.split():
            files[name] = path  # the benchmark itself, even if the build ships it
            continue
        for shipped_name in _places_in_build(name):
            if shipped_name in old_files and shipped_name in job.files and _same_file(path, job.files[shipped_name]):
                files[name] = old_files[shipped_name]
                break
    return files


def _places_in_build(source: str) -> Iterator[str]:
    """Name where a build may have put a source: `src/python/pkg/ops.py` may be `site/pkg/ops.py`."""
    parts = source.removeprefix("src/").split("/")
    for start in range(len(parts)):
        tail = "/".join(parts[start:])
        yield f"site/{tail}"
        yield f"out/{tail}"


def _same_file(one: Path, other: Path) -> bool:
    return one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)


def _sides_in_random_order() -> list[str]:
    """Pick the order at random, so that any advantage of going first is equally likely to favour either side."""
    return random.SystemRandom().sample([NEW, OLD], 2)


def _times_if_any(evidence: Path) -> Times:
    try:
        return by_name(timings_in(evidence))
    except ValueError:
        return {}
