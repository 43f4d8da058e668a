"""A triage report as Markdown: the verdict, then the evidence for it."""

from collections import defaultdict
from collections.abc import Iterator

from crosswarp.explain.cause import Cause
from crosswarp.git.history import Commit
from crosswarp.reports.markup import clean, code, fence, names, table, text
from crosswarp.reports.terminal import place
from crosswarp.triage.model import Report, State, Verdict

_HEADLINES = {
    Verdict.REVERT_VERIFIED: "the revert was run, and it is safe",
    Verdict.FIX_FORWARD: "don't revert; fix it with a new commit",
    Verdict.ENVIRONMENT: "the environment moved, not the code",
    Verdict.INFRASTRUCTURE: "the machine failed, not the code",
    Verdict.FLAKY: "the same inputs both passed and failed",
    Verdict.ALREADY_FIXED: "it passes now",
    Verdict.NEVER_WORKED: "no commit is known to pass",
    Verdict.INCONCLUSIVE: "the evidence is not complete",
}
_STATES = {State.HOLDS: "✅ holds", State.FAILS: "❌ fails", State.UNKNOWN: "❔ unknown"}
_MOST_ROWS = 40


def markdown(report: Report) -> str:
    return "\n\n".join([*blocks(report), *patch_blocks(report)]) + "\n"


def blocks(report: Report) -> Iterator[str]:
    """All but the patch. Each block is whole by itself."""
    yield f"## `{report.verdict}`: {_HEADLINES[report.verdict]}"
    yield text(report.reason)
    yield f"Step {code(report.step)} on {names(report.variants)}. The verdict holds for {text(report.head)}."
    if report.not_run and report.verdict is Verdict.REVERT_VERIFIED:
        yield f"**Not run on the revert:** {names([f'{item.variant} {item.step}' for item in report.not_run])}."
    yield from _error(report)
    yield from _culprit(report)
    yield "### Variants\n\n" + "\n".join(_variants(report))
    if report.environment:
        rows = [[code(item.name), _value(item.before), _value(item.after)] for item in report.environment]
        more = f"\n\nAnd {len(rows) - _MOST_ROWS} more." * (len(rows) > _MOST_ROWS)
        yield "### What changed in the environment\n\n" + table(["", "last pass", "now"], rows[:_MOST_ROWS]) + more
    if report.conditions:
        rows = [[f"{c.rule}. {c.rule.title}", _STATES[c.state], text(c.evidence)] for c in report.conditions]
        yield "### Is a revert safe?\n\n" + table(["condition", "state", "evidence"], rows)
    if report.repeat:
        yield "### Repeat it\n\n" + fence(report.repeat, "sh")


def patch_blocks(report: Report) -> Iterator[str]:
    if not report.revert:
        return
    patch = report.revert.patch
    advice = "Apply it with `git apply`, at the repository's top."
    if clean(patch) != patch or "\ufffd" in patch:
        advice = f"Markdown can't hold all of its bytes: apply the stored {code(f'{report.id}.patch')} instead."
    if report.verdict is not Verdict.REVERT_VERIFIED:
        advice = f"**This revert is not known to be safe.** {advice}"
    yield f"### The revert\n\n{advice}\n\n{fence(patch, 'diff')}"


def cause_blocks(cause: Cause) -> Iterator[str]:
    where = [code(item) for item in (place(cause), cause.test) if item]
    yield f"{' in '.join(where)}{': ' * bool(where)}{code(cause.message, 1000)}"
    if cause.excerpt:
        yield fence(cause.excerpt, limit=4000)
    if cause.hint:
        yield f"Hint: {text(cause.hint)}"


def _error(report: Report) -> Iterator[str]:
    if not report.cause:
        return
    yield "### The error"
    yield from cause_blocks(report.cause)
    if source := report.source:
        lead = f"Line {source.line} of {code(source.path)}" + ", under its guards" * bool(source.guards)
        yield f"{lead}:\n\n" + fence("\n".join([*source.guards, source.text]), "cpp", 4000)


def _culprit(report: Report) -> Iterator[str]:
    if report.culprit:
        yield f"### The culprit\n\n{_commit(report.commit) if report.commit else text(report.culprit)}"
    elif report.remaining:
        lines = [f"- {_commit(commit)}" for commit in report.remaining[:_MOST_ROWS]]
        lines += [f"- and {len(report.remaining) - _MOST_ROWS} later ones"] * (len(report.remaining) > _MOST_ROWS)
        yield "### Commits that may be the culprit\n\n" + "\n".join(lines)
    if report.good:
        yield f"The last commit known to pass is {text(report.good)}."


def _commit(commit: Commit) -> str:
    return f"{text(commit.hash)} {code(commit.subject, 200)} by {code(commit.author, 80)}"


def _variants(report: Report) -> Iterator[str]:
    yield f"- Broken: {names(report.variants, 256)}"
    yield f"- Passing: {names(report.passing) or 'none'}"
    by_reason = defaultdict(list)
    for item in report.not_run:
        by_reason[item.reason].append(f"{item.variant} {item.step}")
    for reason, steps in by_reason.items():
        yield f"- Not run ({text(reason, 300)}): {names(steps)}"
    if waiting := [f"{need.variant} {need.step} at {need.commit[:12]}" for need in report.missing]:
        yield f"- The verdict waits for: {names(list(dict.fromkeys(waiting)))}"


def _value(value: str | None) -> str:
    return "absent" if value is None else code(value, 100)
