"""Bad input is reported and left alone, and the scan goes on. Comments and baselines silence findings."""

import os

import pytest

from crosswarp.guards.fix import fix
from crosswarp.guards.scan import scan
from crosswarp.rules.suppression import BASELINE, AcceptedFindings
from crosswarp.sources.files import FILE_BYTES
from tests.guards.support import findings, fixed, kinds, load

DEAD = "#if CUDART_VERSION >= 11000\na\n#endif\n"
DOUBLING = "".join(f"#define M{n} M{n + 1} + M{n + 1}\n" for n in range(40)) + "#define M40 CUDART_VERSION\n"
PAIRS = " || ".join(f"A{n}" for n in range(40)), " || ".join(f"A{n} && B{n}" for n in range(40))


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        (DEAD + "#ifdef A\n", 4, "has no #endif"),
        ("x\n#ifdef A\n", 2, "has no #endif"),
        ("x\n#endif\n", 2, "has no #if"),
        (DEAD + "#if A\n#else\n#elif B\n#endif\n", 6, "after #else"),
        (DEAD + "/* open\n", 4, "never closed"),
        (DEAD + 'R"(open\n', 4, "never closed"),
        (DEAD + "\0", 4, "binary"),
        (DEAD.encode("utf-16"), 1, "UTF-16"),
        (DEAD + "#if CUDART_VERSION >=\n#endif\n", 4, "not an integer expression"),
        (DOUBLING + "#if M0\n#endif\n", 42, "without end"),
        (DEAD + "#if 1\n" * 200 + "#endif\n" * 200, 104, "nested over 100"),
        (f"\n#if {'(' * 5000}CUDART_VERSION{')' * 4000}\n#endif\n", 2, "nested over 100"),
        (f"\n#if CUDART_VERSION{' + 1' * 3000}\n#endif\n", 2, "too deeply"),
        (f"\n#if ({PAIRS[0]}) && ({PAIRS[1]}) && CUDART_VERSION\n#endif\n", 2, "unknown macros"),
        (f"\n#if A{' && CUDART_VERSION > 9000' * 2000}\n#endif\n", 2, "over 100 dead"),
        (DEAD + " " * FILE_BYTES, 1, "16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 and "\n" not in value else "",
)
def test_bad_input(tmp_path, content, line, words):
    fixes = fix(
        load(tmp_path, {"bad.cu": content if isinstance(content, bytes) else content.encode(), "good.cu": DEAD})
    )
    (found,) = fixes.left
    assert (found.path, found.line, found.kind) == ("bad.cu", line, "unreadable")
    assert words in found.message
    assert list(fixes.files) == ["good.cu"]


def test_links_and_pipes(tmp_path):
    (tmp_path / "loop.h").symlink_to("loop.h")
    (tmp_path / "folder").symlink_to(".")
    (tmp_path / "alias.cu").symlink_to("a.cu")
    os.mkfifo(tmp_path / "pipe.h")
    found = findings(tmp_path, {"a.cu": DEAD})
    assert [(one.path, one.kind) for one in found] == [("a.cu", "dead"), ("loop.h", "unreadable")]


def test_a_broken_header_does_not_stop_its_includer(tmp_path):
    files = {"a.cu": '#include "b.h"\n#if CUDA_VERSION >= 11000\n#endif\n', "b.h": "#include <cuda.h>\n#if A\n"}
    assert [one.suggestion for one in findings(tmp_path, files)] == ["#if defined(CUDA_VERSION)", None]


@pytest.mark.parametrize(
    "text",
    [
        "// crosswarp: keep, for the lab's cluster\n" + DEAD,
        DEAD.replace("11000", "11000  /* crosswarp: keep */"),
        DEAD.replace("11000", "\\\n  11000  // crosswarp: ignore[kept-guard, dead-guard]"),
    ],
)
def test_a_comment_keeps_a_guard(tmp_path, text):
    assert not findings(tmp_path, {"a.cu": text})
    assert fixed(tmp_path, {"a.cu": text}) == text


def test_a_comment_keeps_only_what_it_names(tmp_path):
    assert kinds(tmp_path, {"a.cu": "// crosswarp: ignore[missing-include]\n" + DEAD}) == ["dead"]
    assert kinds(tmp_path, {"a.cu": "#if A // crosswarp: keep\n" + DEAD + "#endif\n"}) == ["dead"]


def test_a_kept_guard_does_not_go_with_its_surroundings(tmp_path):
    text = "#if CUDART_VERSION >= 12000\na\n#elif CUDART_VERSION >= 11000 // crosswarp: keep\nb\n#endif\n"
    assert fixed(tmp_path, {"a.cu": text}) == text


def test_sources_and_exclude_limit_findings_but_not_definitions(tmp_path):
    files = {"src/a.cu": '#include "../lib/v.h"\n#if V < 9000\n#endif\n', "src/old/b.cu": DEAD}
    files["lib/v.h"] = "#define V CUDART_VERSION\n" + DEAD
    found = findings(tmp_path, files, "support: {cuda: '>=12'}\nsources: [src]\nexclude: [old/]")
    assert [(one.path, one.suggestion) for one in found] == [("src/a.cu", "remove this branch")]


def test_a_baseline_entry_silences_one_copy_of_a_guard(tmp_path):
    path = tmp_path / BASELINE
    AcceptedFindings(path).save(findings(tmp_path, {"a.cu": DEAD}))
    found = scan(load(tmp_path, {"a.cu": DEAD * 2}), AcceptedFindings(path))
    assert [finding.line for finding in found.findings] == [4]
    assert [edit.findings for edit in found.edits["a.cu"]] == [found.findings]
