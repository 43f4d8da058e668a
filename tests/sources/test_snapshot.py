import shutil

import pytest

from crosswarp.git.changes import changes_since
from crosswarp.sources.snapshot import is_input, overlaps, project_files
from tests.support import Project


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        ("csrc", "csrc/a/b.cu", True),
        ("csrc", "csrc2/a.cu", False),
        ("*.toml", "pyproject.toml", True),
        ("*.toml", "docs/a.toml", False),
        ("**/*.cu", "a/b/c.cu", True),
        ("a[1].h", "a[1].h", True),
    ],
)
def test_inputs(pattern, name, expected):
    assert is_input(name, [pattern]) is expected


def test_a_changed_submodule_overlaps_the_inputs_inside_it():
    patterns = ["third/lib/include", "third/*/include", "**/*.h", "third/other", "src"]
    assert [overlaps("third/lib/", [pattern]) for pattern in patterns] == [True, True, True, False, False]


def test_what_no_step_can_see_is_not_a_change(project):
    commit = project.commit("start")
    project.write({"__pycache__/noxfile.pyc": "", ".nox/a": "", "new": ""})
    assert [change.path for change in changes_since(project.root, commit)] == ["new"]


def test_the_same_files_are_found_with_and_without_git(project, tmp_path):
    inner = Project.create(tmp_path / "inner")
    inner.commit("inner", {"lib.h": "", ".gitignore": "*.gen"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(inner.root), "third")
    project.commit("start", {".gitignore": "build/\n*.o", "a/.gitignore": "!kept.o", "gone": ""})
    project.write(dict.fromkeys(["a/kept.o", "a/new.c", "b.o", "build/x", "third/x.gen"], ""))
    (project.root / "gone").unlink()
    (project.root / "loop").symlink_to(".")
    expected = [
        ".gitignore",
        ".gitmodules",
        "a/.gitignore",
        "a/kept.o",
        "a/new.c",
        "loop",
        "third/.gitignore",
        "third/lib.h",
    ]
    assert project_files(project.root) == expected
    shutil.rmtree(project.root / ".git")
    assert project_files(project.root) == expected


@pytest.mark.parametrize("line", ["sm[80-90]_[a-Z].o", "build\\", "!"])
def test_a_bad_line_of_a_gitignore_outside_git_is_refused_with_its_place(small, line):
    shutil.rmtree(small.root / ".git")
    done = small.write({"src/.gitignore": f"# [z-a]\n{line}\n"}).run()
    assert (done.code, f"src/.gitignore:2: {line!r}" in done.err) == (2, True)


def test_a_class_in_a_gitignore_means_the_same_without_git(project):
    project.write({".gitignore": "v[[:digit:]].o", "v1.o": "", "vx.o": ""})
    assert project_files(project.root) == [".gitignore", "vx.o"]
    shutil.rmtree(project.root / ".git")
    assert project_files(project.root) == [".gitignore", "vx.o"]
