import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from crosswarp.git.history import Commit
from crosswarp.reports.triage import markdown
from crosswarp.triage.model import Condition, Difference, FailingLine, NotRun, Requirement, Revert, State, Verdict
from tests.reports.samples import NASTY, cause, report

PATCH = "--- a/a.md\n+++ b/a.md\n@@ -1 +1 @@\n-``` @decorator #1\n+\tback\n"


def full(words):
    return report(
        "a" * 40,
        verdict=Verdict.REVERT_VERIFIED,
        reason=words,
        culprit="c" * 40,
        commit=Commit(hash="c" * 40, subject=words, author=words),
        cause=replace(cause(words), excerpt=words, hint=words, test=words),
        source=FailingLine(
            path=words, line=7, text="handle(CUBLAS_DEFAULT_MATH);", guards=("#ifdef USE_ROCM", "#else")
        ),
        passing=("cuda12.4",),
        not_run=(NotRun("cuda12.4", "accuracy", words),),
        environment=(Difference(words, None, words),),
        conditions=tuple(Condition(rule, State.HOLDS, words) for rule in Requirement),
        repeat="crosswarp run -v rocm6.4 --step build",
        revert=Revert(commit="d" * 40, message=words, patch=PATCH),
    )


def test_the_verdict_comes_first_and_the_evidence_follows():
    text = markdown(full("Because"))
    order = ["## `revert-verified`", "Because", "a" * 40, "Not run on the revert:** `cuda12.4 accuracy`"]
    order += ["src/blas.cpp:7", "#ifdef USE_ROCM\n#else\nhandle(", "c" * 40, "Broken: `rocm6.4`", "Passing: `cuda12.4`"]
    order += ["| absent |", *(rule.title for rule in Requirement), "crosswarp run -v rocm6.4", PATCH]
    places = [text.index(part) for part in order]
    assert places == sorted(places)
    assert places[0] == 0


def test_hostile_text_changes_no_structure():
    parser = MarkdownIt("commonmark").enable("table")
    calm, hostile = (parser.parse(markdown(full(words))) for words in ("calm", f"{NASTY}\n```\n# heading\n\n{NASTY}"))
    assert [token.type for token in hostile] == [token.type for token in calm]
    inline = [child for token in hostile for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    assert not any(word in child.content for child in inline for word in ("@octocat", "#12", "GH-3"))
    assert hostile[-1].content == PATCH


@pytest.mark.parametrize("verdict", [verdict for verdict in Verdict if verdict is not Verdict.REVERT_VERIFIED])
def test_any_other_verdict_warns_of_its_patch(verdict):
    assert "not known to be safe" in markdown(replace(full("x"), verdict=verdict))


def test_a_patch_that_markdown_would_change_points_to_its_file():
    crlf = Revert(commit="d" * 40, message="", patch=PATCH.replace("\n", "\r\n"))
    assert "`one.patch`" in markdown(replace(full("x"), revert=crlf))


def test_an_unfinished_search_lists_the_range_left():
    remaining = (Commit(hash="e" * 40, subject="Maybe", author="Someone"),)
    assert f"- {'e' * 40} `Maybe`" in markdown(report("a" * 40, verdict=Verdict.INCONCLUSIVE, remaining=remaining))
