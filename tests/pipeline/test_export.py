import json
import shutil

import pytest

from tests.support import Project


@pytest.fixture
def elsewhere(small, tmp_path):
    """The same sources on another machine, with no git history, beside an export."""
    small.commit("ignore", {".gitignore": "*.tmp"})
    assert small.run("--step", "build", "--export", "builds").code == 0
    assert small.git("status", "--porcelain") == ""
    shutil.copytree(small.root, tmp_path / "other", ignore=shutil.ignore_patterns(".git", ".crosswarp"))
    return Project(tmp_path / "other")


def test_an_export_is_checked_with_no_git_docker_rattler_or_nox(small, elsewhere, tmp_path):
    blocked = Project(tmp_path / "blocked").write(
        {f"{name}.py": "raise ImportError" for name in ("docker", "rattler", "nox")}
    )
    env = {"PYTHONPATH": str(blocked.root), "DOCKER_HOST": f"unix://{tmp_path}/none"}
    done = elsewhere.write({"src/editor.tmp": ""}).run("--from", "builds", runtime="auto", env=env)
    assert done.code == 0
    assert [(r["status"], r["cached"]) for r in done.json["results"][:3]] == [("passed", True)] * 2 + [
        ("passed", False)
    ]
    manifest = json.loads((elsewhere.root / "builds/one/manifest.json").read_text())
    assert manifest["commit"] == small.git("rev-parse", "HEAD")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"src/data": "2"}, "built from other sources: src/data differ"),
        ({"src/more": ""}, "built from other sources: src/more differ"),
        ({"builds/one/out/data": "2"}, "not those that were exported"),
        ({"builds/one/manifest.json": "{"}, "is damaged"),
        ({"matrix.yaml": "build: {run: x, inputs: src}\nvariants: {cpu: true, name: one}"}, "another matrix.yaml"),
    ],
)
def test_what_does_not_match_is_refused(elsewhere, edit, message):
    done = elsewhere.write(edit).run("--from", "builds", "-v", "one")
    assert done.code == 2
    assert message in done.err


def test_a_failed_build_leaves_no_older_export(small):
    small.run("--export", "builds")
    small.write({"src/build.sh": "false"}).run("-v", "one", "--export", "builds")
    done = small.run("--from", "builds", "-v", "one")
    assert (done.code, done.statuses["one", "unit"]) == (3, "not-run")


def test_export_overwrites_nothing_of_the_users(small):
    done = small.write({"dist/one/notes": "mine"}).run("--export", "dist")
    assert (done.code, (small.root / "dist/one/notes").read_text()) == (2, "mine")


def test_another_tools_manifest_does_not_make_a_folder_ours(small):
    done = small.write({"dist/one/manifest.json": "{}", "dist/one/app.js": ""}).run("--export", "dist")
    assert (done.code, "is not an export" in done.err, (small.root / "dist/one/app.js").exists()) == (2, True, True)


def test_an_exported_variant_may_lack_the_step_that_is_asked_for(project):
    rows = "[{cpu: true, name: one, checks: {unit: 'true'}}, {cpu: true, name: two}]"
    project.commit("start", {"matrix.yaml": f"build: touch $CROSSWARP_OUT/a\nvariants: {rows}"})
    assert project.run("--step", "build", "--export", "builds").code == 0
    done = project.run("--from", "builds", "--step", "unit")
    assert (done.code, done.statuses["one", "unit"]) == (0, "passed")
