"""From how a step's command ended, and what it left, to a status."""

import json
import math
import re
from pathlib import Path
from typing import Any

import msgspec

from crosswarp.checks.explain.cause import Cause, CauseKind, make_cause
from crosswarp.checks.timings import Timing, read_timings
from crosswarp.matrix.model import BUILD, Step
from crosswarp.pipeline.sources import Snapshot
from crosswarp.results import Status
from crosswarp.runtimes import workspace
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Outcome
from crosswarp.storage import storable

Verdict = dict[str, Any]
"""Fields of a Result."""

MAX_EVIDENCE_BYTES = 256 << 20
# How each runner's output ends when it exits 0 without having tested anything.
_NO_TESTS = {
    "pytest skipped every test": r"=* ?\d+ skipped(, \d+ (deselected|warnings?))* in [\d.]+s.*",
    "unittest skipped every test, or found none": r"Ran (0 tests.*\nOK.*|(\d+) tests? .*\nOK \(skipped=\2\))",
    "ctest found no tests": r"No tests were found!!!",
    "GoogleTest passed no test": r"\[  PASSED  \] 0 tests\.(\n\[  SKIPPED \].*)*",
}


def not_run(reason: str) -> Verdict:
    return {"status": Status.NOT_RUN, "reason": reason}


def from_cause(cause: Cause) -> Verdict:
    return {"status": Status.ERROR if cause.kind is CauseKind.INFRASTRUCTURE else Status.FAILED, "cause": cause}


def failed(rule: str, message: str, hint: str | None = None) -> Verdict:
    return from_cause(make_cause(CauseKind.UNKNOWN, message, rule=rule, hint=hint))


def broken(error: Exception) -> Verdict:
    return from_cause(make_cause(CauseKind.INFRASTRUCTURE, str(error)))


def judge(step: Step, outcome: Outcome, log: Log, evidence: Path, snapshot: Snapshot) -> Verdict:
    if outcome.timed_out:
        hint = "If it needs longer, raise the step's `timeout`."
        return failed("timeout", f"`{step.name}` was stopped at its time limit of {step.timeout:g} s", hint)
    if outcome.out_of_memory:
        limit = f"its limit of {step.memory / (1 << 30):.3g} GiB" if step.memory else "all that the machine has"
        hint = "Raise the step's `memory`, or compile fewer files at once with --jobs."
        message = f"`{step.name}` was killed for memory, at {limit}"
        return from_cause(make_cause(CauseKind.INFRASTRUCTURE, message, rule="out-of-memory", hint=hint))
    if outcome.code:
        from crosswarp.checks.explain.reader import explain

        if cause := explain(log.path, snapshot.digests(step), snapshot.folder):
            return from_cause(cause)
        return failed("exit-status", ": ".join([f"`{step.name}` exited with status {outcome.code}", *log.last_lines()]))
    ending = "\n".join(log.last_lines(200))
    for reason, pattern in _NO_TESTS.items():
        if step.name != BUILD and re.search(rf"^{pattern}\Z", ending, re.MULTILINE):
            return not_run(reason)
    return _with_evidence(step, evidence)


def _with_evidence(step: Step, folder: Path) -> Verdict:
    verdict: Verdict = {"status": Status.MEASURED if step.bench else Status.PASSED}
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
