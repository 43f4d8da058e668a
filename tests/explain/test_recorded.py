"""What real compilers printed for the programs in programs.py."""

import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crosswarp.explain import lines
from crosswarp.explain.reader import explain_stream
from tests.explain.programs import LOGS, PROGRAMS, recorded

FILES = ["src/k.cu", "src/a.cuh", "README.md"]
LOGGED = {(name, path.stem): log for path in sorted(LOGS.glob("*.log")) for name, log in recorded(path.stem).items()}
STAMP = "2027-01-02T10:11:12.1234567Z"


def explain(log):
    return explain_stream(io.BytesIO(log if isinstance(log, bytes) else log.encode()), FILES)


def summary(cause):
    return cause.kind, cause.rule, cause.file, cause.line, cause.fingerprint


def prefixed(prefix):
    return lambda log: "".join(prefix + line for line in log.splitlines(keepends=True))


@pytest.mark.parametrize(("name", "toolchain"), LOGGED)
def test_names_the_mistake(name, toolchain):
    program = PROGRAMS[name]
    assert summary(explain(LOGGED[name, toolchain]))[:4] == (program.kind, program.rule, program.file, program.line)


def test_fingerprints_are_shared_by_compilers_and_not_by_mistakes():
    found = {(name, explain(log).fingerprint) for (name, _), log in LOGGED.items()}
    assert sorted(name for name, _ in found) == sorted(PROGRAMS)
    assert len({fingerprint for _, fingerprint in found}) == len(PROGRAMS)


def test_fingerprint_survives_moved_lines_and_folders():
    for log in LOGGED.values():
        moved = re.sub(r"(?<=k\.cu[:(])\d+", "907", log).replace("/tmp/scratch", "/tmp/pip-req-build-x1y2")
        assert explain(moved).fingerprint == explain(log).fingerprint


@pytest.mark.parametrize(
    "dress",
    [
        prefixed(f"{STAMP} "),
        prefixed(f"build (cuda, 12.4)\tRun pip wheel\t{STAMP}   "),
        prefixed(f"[{STAMP}] "),
        prefixed(f"{STAMP} 01O "),
        prefixed("[10:11:12] "),
        prefixed("#14 103.2 "),
        prefixed("      "),
        prefixed("\x1b_bk;t=1700000000000\x07"),
        lambda log: "10%\r50%\r" + log.replace("\n", "\r\r\n"),
        lambda log: log.replace("error", "\x1b[01;31m\x1b[Kerror\x1b[m\x1b[K"),
        lambda log: log.replace("\n", "\r\n"),
        lambda log: log.encode("utf-8-sig"),
        lambda log: b"caf\xe9 \xff\n" + log.encode(),
        lambda log: log.replace(" ", "\N{NO-BREAK SPACE}"),
        str.rstrip,
    ],
)
def test_a_log_means_the_same_however_it_is_dressed(dress):
    for log in LOGGED.values():
        assert summary(explain(dress(log))) == summary(explain(log)), log


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.sampled_from(list(LOGGED.values())), st.integers(0, 3000))
def test_the_answer_does_not_depend_on_where_blocks_end(log, padding):
    text = "x\n" * padding + log + "y\n" * 3000
    whole = explain(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "BLOCK", 4096)
        assert explain(text) == whole
    assert text.split("\n")[whole.log_line - 1].strip()[:200] in whole.excerpt


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(list(LOGGED.values())), st.integers(0, 600), st.binary(max_size=30), st.integers(0, 2000))
def test_a_damaged_log_still_gives_a_cause_or_none(log, at, junk, length):
    raw = log.encode()
    cause = explain((raw[:at] + junk + raw[at:])[:length])
    assert cause is None or (cause.message and len(cause.fingerprint) == 16)
