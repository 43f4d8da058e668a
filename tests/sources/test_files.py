import random
import shutil

import pytest

from crosswarp.git.changes import changes_since
from crosswarp.sources.files import listing, project_files, unlisted, write
from tests.support import Project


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
def test_a_bad_line_of_a_gitignore_outside_git_is_refused_with_its_place(project, line):
    shutil.rmtree(project.root / ".git")
    matrix = "support: {cpu: true}\nbuild: 'true'\nvariants: [{cpu: true}]"
    done = project.write({"matrix.yaml": matrix, "src/.gitignore": f"# [z-a]\n{line}\n"}).run()
    assert (done.code, f"src/.gitignore:2: {line!r}" in done.err) == (2, True)


def test_a_class_in_a_gitignore_means_the_same_without_git(project):
    project.write({".gitignore": "v[[:digit:]].o", "v1.o": "", "vx.o": ""})
    assert project_files(project.root) == [".gitignore", "vx.o"]
    shutil.rmtree(project.root / ".git")
    assert project_files(project.root) == [".gitignore", "vx.o"]


def test_scans_and_builds_agree_outside_git(tmp_path):
    kept = [".ci/build.sh", ".gitignore", "a.cu"]
    left_out = ["out/b.cu", "env/pyvenv.cfg", "env/c.h", "conda/conda-meta/history", "conda/d.h", ".nox/e.h"]
    Project(tmp_path).write(dict.fromkeys(kept + left_out, "") | {".gitignore": "out/"})
    assert listing(tmp_path).paths == project_files(tmp_path) == kept


def test_gitignore_is_read_as_git_reads_it(project):
    names = ["a.o", "a.cu", "b c", "#d", "Build", "e1"]
    paths = [f"{folder}/{name}" for folder in ("x", "x/build", "y/x", "y/out") for name in names]
    lines = ["*.o", "!a.o", "/x", "x/", "build/", "[Bb]uild", r"\#d", r"b\ c", "e[[:digit:]]", "y/**/a.*", "y/*/e?"]
    lines += ["out/ ", "a.cu  ", "**/out", "# a.cu", "!e1"]
    lines += ["x/*", "x/**", "!x/build", "!out/", "/*/e1", "[xy]/[a]*", "**/x/a.o", "**/build/*", "/out/"]
    lines += ["!*/", "x/**/", "/*", "!/y", "[!a]*", "[]e][0-9]", "e[1"]
    project.write(dict.fromkeys(paths, ""))
    seeded = random.Random(12)
    for _ in range(80):
        project.write({name: "\n".join(seeded.sample(lines, 3)) for name in (".gitignore", "y/.gitignore")})
        by_git = listing(project.root).paths
        moved = (project.root / ".git").rename(project.root.with_name("moved"))
        assert listing(project.root).paths == by_git
        moved.rename(project.root / ".git")


@pytest.mark.parametrize("named", [".", "out", "out/a.cu"])
def test_what_is_named_is_found_though_all_is_ignored(tmp_path, named):
    Project(tmp_path).write({".gitignore": "*", "out/.gitignore": "*", "out/a.cu": ""})
    assert listing(tmp_path).paths == []
    assert "out/a.cu" in unlisted(tmp_path, [named], [])


@pytest.mark.parametrize("mode", [0o400, 0o640, 0o755])
def test_a_rewritten_file_keeps_its_mode(tmp_path, mode):
    path = tmp_path / "a.cu"
    path.write_bytes(b"old")
    path.chmod(mode)
    write(path, b"old", b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (b"new", mode, [path])


def test_where_git_refuses_a_scan_gets_ignored_files_and_a_build_does_not(project):
    project.write({".gitignore": "secret", "secret": "", ".git/config": "[broken"})
    assert listing(project.root).paths == [".gitignore", "secret"]
    assert project_files(project.root) == [".gitignore"]
