"""The audit that follows every build."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from crosswarp.explain.cause import CauseKind, make_cause
from crosswarp.matrix.model import AUDIT, Variant
from crosswarp.pipeline import verdicts
from crosswarp.pipeline.attempt import Attempt
from crosswarp.results import Status
from crosswarp.runtimes.base import Runtime
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Job, Sandbox
from crosswarp.storage import cache_dir, digest, file_digest, write_json

_CHECKS = Path(__file__).parents[2] / "audit"


def rules_digest() -> str:
    """So that a release with sharper rules does not reuse an older one's pass."""
    return digest([file_digest(path) for path in sorted(_CHECKS.glob("*.*"))])


def audit_build(
    attempt: Attempt, variant: Variant, paths: list[Path], runtime: Runtime, sandbox: Sandbox
) -> verdicts.StepOutcome:
    from crosswarp.audit.libraries import is_binary
    from crosswarp.audit.rules import Expectation, audit, failures, saw_no_device_code

    def probe(script: str) -> str:
        # Most edits leave a build's outside symbols as they were, and the answer with them.
        memo = cache_dir("probes") / digest(sandbox, variant.env, script)
        if runtime.unchanging and AUDIT not in attempt.context.options.fresh:
            with suppress(FileNotFoundError, msgspec.DecodeError):
                return msgspec.json.decode(memo.read_bytes(), type=str)
        (path := attempt.folder / "probe.py").write_text(script, encoding="utf-8")
        job = Job(command="python3 probe.py", files={"src/probe.py": path}, variables=variant.env)
        with Log(attempt.folder / "probe.log") as log:
            outcome = runtime.run(sandbox, job, log)
        answer = log.path.read_text(errors="replace")
        if runtime.unchanging and not outcome.code:
            write_json(memo, answer)
        return answer

    binaries = [path for path in paths if not path.is_symlink() and is_binary(path)]
    found = audit(binaries, Expectation.of(variant), probe)
    folders = {f"{path.parent}/" for path in paths}
    findings = tuple(
        replace(item, path=item.path.removeprefix(min(filter(item.path.startswith, folders), key=len, default="")))
        for item in found
    )
    for item in findings:
        attempt.log.say(f"{item.path}: {item.kind} [{item.rule}] {item.message}")
    for first in failures(findings):
        cause = make_cause(CauseKind.LINK, first.message, file=first.path, hint=first.suggestion, rule=first.rule)
        return {**verdicts.from_cause(cause), "findings": findings}
    if saw_no_device_code(findings):
        reason = (
            "no device code was found, and some files could not be read; if that is meant, list them in `libraries`"
        )
        return {**verdicts.not_run(reason), "findings": findings}
    return {"status": Status.PASSED, "findings": findings}
