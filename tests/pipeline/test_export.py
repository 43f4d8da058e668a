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


@pytest.mark.parametrize(
    "files",
    [
        {"partial": "", "notes": "mine"},
        {"manifest.json": "{}", "out/app.js": "mine"},
        {".gitignore": "mine"},
    ],
)
def test_a_folder_that_only_looks_like_an_export_is_kept(small, files):
    Project(small.root / "dist/one").write(files)
    assert small.run("--export", "dist").code == 2
    assert {name: (small.root / "dist/one" / name).read_text() for name in files} == files


@pytest.mark.parametrize("name", ["notes", "out/notes", "baselines/perf/notes"])
def test_a_file_that_was_put_into_an_export_is_kept(small, name):
    small.run("-v", "one", "--export", "dist")
    done = small.write({f"dist/one/{name}": "mine"}).run("-v", "one", "--export", "dist")
    assert (done.code, name in done.err, (small.root / "dist/one" / name).read_text()) == (2, True, "mine")


@pytest.mark.parametrize("folder", ["checks", "."])
def test_sources_beside_an_export_stay_inputs_and_the_export_is_none(small, folder):
    small.commit("list", {"checks/unit.sh": 'test "$(ls checks)" = unit.sh'})
    assert small.run("-v", "one", "--export", folder).code == 0
    (small.root / folder / "one/.gitignore").unlink()
    done = small.run("--from", folder, "--no-cache")
    assert (done.code, done.results["one", "unit"]["dirty"]) == (0, False)
    done = small.write({"checks/unit.sh": "false"}).run("--from", folder)
    assert (done.statuses["one", "unit"], done.results["one", "unit"]["dirty"]) == ("failed", True)


def through_an_artifact(source, target):
    """Follow links, drop hidden files and lose modes, as GitHub's upload-artifact does."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns(".*"), copy_function=shutil.copyfile)


@pytest.fixture
def linked(small):
    """A build that leaves links, a hidden file and a program."""
    build = """
        cd "$CROSSWARP_OUT"; mkdir lib .libs; echo a >lib/a.so.1; echo b >.libs/b; chmod +x .libs/b lib/a.so.1
        ln -s a.so.1 lib/a.so; ln -s lib lib64; ln -s .libs/b b
    """
    check = """
        cd "$CROSSWARP_OUT"
        [ $(readlink lib/a.so) = a.so.1 -a $(readlink lib64) = lib -a $(cat b) = b -a -x .libs/b -a -x lib64/a.so ]
    """
    small.commit("links", {"src/build.sh": build, "checks/unit.sh": check})
    return small


def test_links_and_hidden_files_survive_an_artifact(linked, tmp_path):
    linked.run("-v", "one", "--step", "build", "--export", tmp_path / "made")
    through_an_artifact(tmp_path / "made", tmp_path / "arrived")
    assert linked.run("--from", tmp_path / "arrived").statuses["one", "unit"] == "passed"
    (tmp_path / "arrived/one/links-and-hidden.tar").write_text("cut short")
    assert "is damaged" in linked.run("--from", tmp_path / "arrived").err
    assert linked.run("-v", "one", "--export", tmp_path / "arrived").code == 0


def test_an_export_that_has_its_links_only_in_place_opens(linked, tmp_path):
    (linked.root / "src/alias").symlink_to("data")
    linked.run("-v", "one", "--step", "build", "--export", tmp_path / "made")
    (tmp_path / "made/one/links-and-hidden.tar").unlink()
    assert linked.run("--from", tmp_path / "made").statuses["one", "unit"] == "passed"
