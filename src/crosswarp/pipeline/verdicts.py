"""From how a step's command ended, and what it left, to a status."""

import json
import math
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from crosswarp.bench.timings import Timing, read_timings
from crosswarp.explain.cause import Cause, CauseKind, make_cause
from crosswarp.matrix.model import BUILD, Step
from crosswarp.results import Status
from crosswarp.runtimes import watching, workspace
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Outcome
from crosswarp.sources.snapshot import Snapshot
from crosswarp.storage import storable
from crosswarp.test_results.model import Cases, CaseStatus
from crosswarp.words import printable, some

StepOutcome = dict[str, Any]
"""Fields of a Result."""

MAX_EVIDENCE_BYTES = 256 << 20
_PYTEST_FOUND_NO_TESTS = 5
"""Its exit status, also when every file was skipped as a whole."""


def not_run(reason: str) -> StepOutcome:
    return {"status": Status.NOT_RUN, "reason": reason}


def from_cause(cause: Cause) -> StepOutcome:
    return {"status": Status.ERROR if cause.kind is CauseKind.INFRASTRUCTURE else Status.FAILED, "cause": cause}


def failed(rule: str, message: str, hint: str | None = None) -> StepOutcome:
    return from_cause(make_cause(CauseKind.UNKNOWN, message, rule=rule, hint=hint))


def broken(error: Exception) -> StepOutcome:
    return from_cause(make_cause(CauseKind.INFRASTRUCTURE, str(error)))


def judge(step: Step, outcome: Outcome, log: Log, evidence: Path, snapshot: Snapshot) -> StepOutcome:
    if step.name == BUILD:
        return _by_exit_status(step, outcome, log, snapshot) or _with_evidence(step, evidence)
    try:
        tests = _read_tests(evidence, outcome, log)
    except ValueError as error:
        damaged = failed("bad-evidence", f"`{step.name}` left a test report that can't be read: {error}")
        return _by_exit_status(step, outcome, log, snapshot) or damaged
    verdict = _by_tests(step, outcome, tests) or _by_exit_status(step, outcome, log, snapshot)
    return (verdict or _with_evidence(step, evidence)) | {"tests": tests}


def _read_tests(evidence: Path, outcome: Outcome, log: Log) -> Cases | None:
    from crosswarp.test_results.reader import read_tests

    output = printable(log.path.read_text(encoding="utf-8", errors="replace"))
    tests = read_tests(evidence / watching.FOLDER, output, succeeded=not outcome.code)
    if not tests:
        return None
    # A test's parameters are part of its name, and may come from a secret.
    return replace(tests, by_name={log.hide_secrets(name): status for name, status in tests.by_name.items()})


def _by_tests(step: Step, outcome: Outcome, tests: Cases | None) -> StepOutcome | None:
    """Give the verdict where the tests say more than the exit status does."""
    if not tests:
        return None
    if not tests.passed and not tests.failed and outcome.code in (0, _PYTEST_FOUND_NO_TESTS):
        return not_run("every test was skipped" if tests.skipped else "its test runner found no tests")
    failures = tests.named(CaseStatus.FAILED)
    if not outcome.code and (failures or (tests.failed and not tests.passed)):
        which = some(failures, 3) or "every test that ran"
        hint = "The command hides its runner's exit status. Let that through, or mark the test as expected to fail."
        message = f"`{step.name}` exited with status 0, but {which} failed"
        return from_cause(make_cause(CauseKind.TEST, message, rule="hidden-failure", hint=hint))
    return None


def _by_exit_status(step: Step, outcome: Outcome, log: Log, snapshot: Snapshot) -> StepOutcome | None:
    """Say why the command failed. None if it exited 0."""
    if outcome.timed_out:
        hint = "If it needs longer, raise the step's `timeout`."
        return failed("timeout", f"`{step.name}` was stopped at its time limit of {step.timeout:g} s", hint)
    if outcome.out_of_memory:
        limit = f"its limit of {step.memory / (1 << 30):.3g} GiB" if step.memory else "all that the machine has"
        hint = "Raise the step's `memory`, or compile fewer files at once with --jobs."
        message = f"`{step.name}` was killed for memory, at {limit}"
        return from_cause(make_cause(CauseKind.INFRASTRUCTURE, message, rule="out-of-memory", hint=hint))
    if outcome.code:
        from crosswarp.explain.reader import explain

        if cause := explain(log.path, snapshot.digests(step), snapshot.folder):
            return from_cause(cause)
        return failed("exit-status", ": ".join([f"`{step.name}` exited with status {outcome.code}", *log.last_lines()]))
    return None


def _with_evidence(step: Step, folder: Path) -> StepOutcome:
    verdict: StepOutcome = {"status": Status.MEASURED if step.bench else Status.PASSED}
    try:
        if step.bench:
            variable = "CROSSWARP_BENCH_JSON"
            verdict["timings"] = timings_in(folder)
        if (folder / workspace.METRICS_JSON).exists():
            variable = "CROSSWARP_METRICS_JSON"
            # Not msgspec's parser: Python writes NaN and Infinity, which that refuses.
            metrics = msgspec.convert(json.loads(_read(folder / workspace.METRICS_JSON)), dict[str, float])
            verdict["metrics"] = {storable(name): value for name, value in metrics.items() if math.isfinite(value)}
    except (ValueError, RecursionError) as error:
        return failed("bad-evidence", f"`{step.name}` left nothing usable in ${variable}: {error}")
    return verdict


def timings_in(evidence: Path) -> tuple[Timing, ...]:
    """Raises ValueError."""
    return read_timings(_read(evidence / workspace.BENCH_JSON))


def _read(path: Path) -> bytes:
    if path.is_symlink() or not path.is_file():
        raise ValueError("it wrote no such file")
    if path.stat().st_size > MAX_EVIDENCE_BYTES:
        raise ValueError(f"it is larger than {MAX_EVIDENCE_BYTES >> 20} MiB")
    return path.read_bytes()
