"""The reader of strace's output."""

import os
import random
import shutil
import subprocess
import sys

import pytest

from crosswarp.inside.building import programs, tracing
from crosswarp.inside.building.programs import ProgramTree


def read(*lines):
    tree = ProgramTree(set(), "")
    for line in lines:
        tree.add(line.encode() + b"\n")
    return tree


def lineages(tree):
    return [[each.path for each in program.lineage()] for program in tree.programs if program.arguments]


START = '1 1.0 execve("/sh", ["sh"], 0x1 /* 2 vars */) = 0'
CHILD = '2 1.1 execve("/gcc", ["gcc"], 0x1 /* 2 vars */) = 0'


@pytest.mark.parametrize(
    "lines",
    [
        ["1 1.1 vfork() = 2", CHILD],
        [CHILD, "2 1.2 +++ exited with 0 +++", "1 1.1 vfork() = 2"],
        ["1 1.1 clone(flags=SIGCHLD <unfinished ...>", ", child_tidptr=0x1) = 2", CHILD],
        ["1 1.1 vfork( <unfinished ...>", CHILD, "1 1.2 <... vfork resumed>) = 2"],
        ["1 1.1 vfork() = 2", "2 1.1 +++ exited with 0 +++", "1 1.1 vfork() = 2", CHILD],
        ["1 1.1 vfork() = ?", "1 1.1 --- SIGINT {si_signo=SIGINT} ---", "1 1.1 vfork() = 2", CHILD],
    ],
    ids=["in order", "the child first", "split", "resumed", "a number used again", "interrupted"],
)
def test_a_child_finds_its_parent(lines):
    assert lineages(read(START, *lines)) == [["/sh"], ["/gcc", "/sh"]]


def test_a_line_of_an_unknown_form_is_not_passed_over():
    with pytest.raises(ValueError, match="unknown form"):
        read(START, "something new")


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_random_names_and_arguments_come_back_from_the_real_strace(tmp_path, monkeypatch):
    seeded = random.Random(0)
    pieces = [b'"', b"\\", b"<", b">", b", ", b"\n", b") = 3", b"O_RDWR", b"\xe9", b"\x017", b"a", b" <unfinished ...>"]
    names = sorted({os.fsdecode(b"".join(seeded.choices(pieces, k=4))) for _ in range(300)})
    folder = tmp_path.resolve() / 'work", <dir>'
    folder.mkdir()
    for name in names:
        (folder / name).touch()
    script = "import os, sys\nfor name in sys.argv[1:]: open(name).close(); os.rename(name, name + '~')"
    command = [sys.executable, "-IS", "-c", script, *names]
    subprocess.check_call([*tracing._STRACE, "-o", tmp_path / "trace", *command], cwd=folder)

    monkeypatch.setattr(programs, "WORKSPACE", str(folder))
    tree = ProgramTree(set(), "")
    for line in (tmp_path / "trace").read_bytes().splitlines(keepends=True):
        tree.add(line)
    program = tree.first_process.current
    paths = [str(folder / name) for name in names]
    assert (program.arguments, program.opened, tree.moved) == (command, paths, set(paths))
