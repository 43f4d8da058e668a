"""Seeded histories with planted faults. Each verified revert is checked again with git and gcc alone."""

import random
import subprocess
from collections import Counter
from dataclasses import dataclass, field

import pytest

from tests.triage.histories import BUILD, Repository, broken, only

pytestmark = pytest.mark.toolchain

FLAVOURS = ("RED", "BLUE")
ANSWER = 'grep -qx 42 "$CROSSWARP_OUT/output"'
API = "#define ANSWER 42\n"
USER = '#include "size.h"\n' + only("RED", "int size = SIZE;")
BREAKS = [
    {"src/b.c": broken()},
    {"src/b.c": "int b(void) { return missing; }\n"},
    {"src/size.h": "#define LENGTH 1\n"},
    {"src/b.c": only("RED", "int absent(void);\nint b(void) { return absent(); }")},
    {"src/api.h": "#ifdef RED\n#define ANSWER 41\n#else\n" + API + "#endif\n"},
]
TWISTS = ["none"] * 5 + ["second", "builds on", "mends blue", "tagged", "picked", "flaky", "typo", "typo", "new test"]


@dataclass
class Truth:
    twist: str
    good: str | None = None
    culprits: list[str] = field(default_factory=list)


def generate(history, rng, coins):
    truth = Truth(twist := rng.choice(TWISTS))
    fault = dict(rng.choice(BREAKS))
    check = f"{ANSWER} && sh tests/more.sh"
    if twist == "flaky":
        coins.write_text("F" + "".join(rng.choice("PF") for _ in range(200)))
        check += f" && next=$(cut -c1 {coins}) && sed -i s/.// {coins} && [ $next = P ]"
    history.write({"src/size.h": "#define SIZE 1\n", "src/user.c": USER, "tests/more.sh": "\n"})
    first = history.begin(checks=f"checks:\n  answer:\n    run: {check}\n    inputs: [tests]")
    truth.good = rng.choice([first, first, None])
    length = rng.randint(4, 24)
    place = rng.randrange(1, length - 1)
    edits = {place: fault}
    if twist == "flaky":
        edits = {}
    elif twist == "new test":
        edits = {place: {"tests/more.sh": ANSWER.replace("42", "43")}}
    elif twist == "second":
        edits[rng.choice([at for at in range(length) if at != place])] = {
            rng.choice(["src/a.c", "src/z.c"]): broken(name="other")
        }
    elif twist == "builds on":
        fault["src/limit.h"] = "\n"
        edits[rng.randrange(place + 1, length)] = {"src/z.c": only(rng.choice(FLAVOURS), '#include "limit.h"')}
    elif twist == "mends blue":
        edits[rng.randrange(place)] = {"src/z.c": broken("BLUE", "other")}
        fault["src/z.c"] = "int z;\n"
    elif twist == "typo":
        start = rng.randrange(length - 1)
        edits[start] = edits.get(start, {}) | {"src/a.c": "oops\n"}
        end = min(start + rng.randint(1, 3), length - 1)
        edits[end] = edits.get(end, {}) | {"src/a.c": "int a;\n"}
    for at in range(length):
        files = {f"{rng.choice(['src', 'src', 'docs'])}/note{at}.h": f"#define NOTE {at}\n"} | edits.get(at, {})
        commit = land(history, files, merged=rng.random() < 0.2)
        if at in edits and (at == place or twist == "second"):
            truth.culprits.append(commit)
    if twist == "picked":
        history.git("switch", "-qc", "release", first)
        history.git("cherry-pick", "-m1", truth.culprits[0])
    history.git("tag", "v1", "HEAD" if twist in ("picked", "tagged") else first)
    history.git("switch", "-q", "main")
    return truth


def land(history, files, merged):
    if not merged:
        return history.commit("Change", files)
    history.git("switch", "-qC", "side")
    history.commit("Change", files)
    history.git("switch", "-q", "main")
    history.git("merge", "-q", "--no-ff", "--no-edit", "side")
    return history.git("rev-parse", "HEAD")


def passing(history, out):
    """Of the checked-out tree."""
    found = set()
    for flavour in FLAVOURS:
        env = {"PATH": "/usr/bin:/bin", "FLAVOUR": flavour, "CROSSWARP_OUT": str(out)}
        for step, command in (("build", BUILD), ("answer", f"{ANSWER} && sh tests/more.sh")):
            if subprocess.run(
                command, shell=True, cwd=history.root, env=env, capture_output=True, check=False
            ).returncode:
                break
            found.add((flavour, step))
    return found


def is_safe(history, truth, report, out):
    if truth.twist in ("flaky", "tagged", "picked", "new test") or report.culprit not in truth.culprits:
        return False
    needed = passing(history, out) | {("RED", report.step)}
    history.git("checkout", "-q", f"{report.culprit}^")
    needed |= passing(history, out)
    history.git("checkout", "-q", "main")
    history.git("revert", "--no-edit", "-m1", report.culprit)
    return needed <= passing(history, out)


def tally(seeds, tmp_path):
    counts = Counter()
    for seed in seeds:
        history = Repository.create(tmp_path / str(seed))
        truth = generate(history, random.Random(seed), tmp_path / f"coins{seed}")
        report = history.report("red", good=truth.good)
        counts[report.verdict.value] += 1
        if report.verdict == "revert-verified":
            assert is_safe(history, truth, report, tmp_path), (seed, truth, report)
        if truth.twist != "flaky":
            assert report.culprit in (None, *truth.culprits), (seed, truth, report)
        if truth.twist == "none":
            assert report.verdict == "revert-verified", (seed, truth, report)
        if len(truth.culprits) == 1:
            counts["single"] += 1
            counts["named"] += report.culprit in truth.culprits
        if report.culprit not in truth.culprits and report.verdict != "flaky":
            print(f"seed {seed}, {truth.twist}: {report.verdict}: {report.reason}")
    print(dict(counts))
    return counts


def test_a_few(tmp_path):
    assert tally(range(1000, 1002), tmp_path)["named"]


@pytest.mark.slow
def test_two_hundred(tmp_path):
    counts = tally(range(200), tmp_path)
    assert counts["named"] >= 0.95 * counts["single"]
