import pytest

from tests.support import Project

SECRET = "hunter2hunter2"


def seen(project, command, inputs="[lib]", runtime="host", matrix="matrix.yaml"):
    """What the command prints in a build with `git: true`, and whether that build was reused."""
    step = f"build:\n  git: true\n  inputs: {inputs}\n  run: |\n    {command}; touch $CROSSWARP_OUT/a\n"
    done = project.write({matrix: step + "variants: {cpu: true}"}).run("--matrix", matrix, runtime=runtime)
    assert done.code == 0, done.out + done.err
    log = (project.root / matrix).parent / ".crosswarp/results/cpu/build.log"
    return log.read_text().strip(), done.results["cpu", "build"]["cached"]


@pytest.fixture
def tagged(project):
    project.commit("start", {"lib/a.c": SECRET, "other/b": SECRET})
    project.git("tag", "-am", "release", "v1.0")
    project.commit("next", {"lib/a.c": "1"})
    return project


@pytest.mark.parametrize("runtime", ["host", pytest.param("container", marks=pytest.mark.engine)])
def test_a_version_from_git_is_the_users_own(tagged, runtime):
    describe = "git describe --dirty --long; git rev-parse --abbrev-ref HEAD; git rev-list --count HEAD"
    assert seen(tagged, describe, runtime=runtime)[0].split() == [tagged.git("describe", "--long"), "main", "2"]
    assert "-dirty" in seen(tagged.write({"lib/a.c": "2"}), describe, runtime=runtime)[0]


def test_a_new_tag_or_commit_is_never_a_stale_version(tagged):
    first = tagged.git("describe", "--tags")
    assert [seen(tagged, "git describe --tags") for _ in range(2)] == [(first, False), (first, True)]
    tagged.git("tag", "v2.0")
    assert seen(tagged, "git describe --tags") == ("v2.0", False)
    tagged.commit()
    assert seen(tagged, "git describe --tags") == (tagged.git("describe", "--tags"), False)


def test_no_credential_old_content_or_other_file_comes_along(tagged):
    tagged.git("remote", "add", "origin", f"https://user:{SECRET}@example.invalid/a.git")
    tagged.git("config", "http.extraheader", f"AUTHORIZATION: {SECRET}")
    tagged.git("branch", SECRET)
    everything = "git cat-file --batch-all-objects --batch | tr -cd '[:print:]'; grep -rah . .git | tr -cd '[:print:]'"
    text = seen(tagged, everything)[0]
    assert ("release" in text, SECRET in text) == (True, False)


def test_a_project_in_a_subfolder_of_a_shallow_detached_clone(tagged, tmp_path):
    tagged.git("clone", "-q", "--depth=1", tagged.root.as_uri(), str(tmp_path / "clone"))
    clone = Project(tmp_path / "clone")
    clone.git("checkout", "-q", "--detach")
    command = "git log --format=%H; git rev-parse --show-prefix; git status -suno; ls"
    text = seen(clone, command, "[a.c]", matrix="lib/matrix.yaml")[0]
    assert text.split() == [tagged.git("rev-parse", "HEAD"), "lib/", "a.c"]


def test_a_build_may_update_its_submodules(tagged, tmp_path):
    (inner := Project.create(tmp_path / "inner")).commit("inner", {"lib.h": "header"})
    tagged.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(inner.root), "third")
    tagged.commit()
    command = "git submodule update --init 2>/dev/null; git status -suno; cat third/lib.h"
    assert seen(tagged, command, "[third, .gitmodules]")[0] == "header"
    tagged.git("submodule", "deinit", "-q", "third")
    assert "run `git submodule update --init --recursive`" in tagged.run().err
