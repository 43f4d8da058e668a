"""A disk that is really full, and stored files that can't be trusted."""

import json
import os
import subprocess
import zipfile

import pytest

from tests.support import Project


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "none", folder], check=False).returncode:
        pytest.skip("needs the right to mount a small disk")
    yield folder
    subprocess.run(["umount", folder], check=True)


def fill(disk, free_pages):
    (disk / "filler").write_bytes(b"")
    space = os.statvfs(disk)
    (disk / "filler").write_bytes(bytes((space.f_bavail - free_pages) * space.f_frsize))


@pytest.mark.parametrize("free_pages", [0, 1, 3, 5])
@pytest.mark.parametrize("full", ["cache", "project"])
def test_a_full_disk_is_never_the_codes_failure(copying, disk, full, free_pages):
    env = {"CROSSWARP_CACHE_DIR": str(disk / "cache")} if full == "cache" else {}
    if full == "project":
        copying.git("clone", "-q", "--template=", ".", str(disk / "project"))
        copying = Project(disk / "project")
    fill(disk, free_pages)
    done = copying.run(env=env)
    assert done.code == 0 or (done.code, "No space left on device" in done.out + done.err) == (3, True), done
    assert done.code or free_pages
    (disk / "filler").unlink()
    assert (copying.run(env=env).code, copying.git("status", "--porcelain")) == (0, "")


def test_a_build_that_fills_the_disk_is_an_infrastructure_error(project, disk):
    project.write({"matrix.yaml": "build: cat /dev/zero >big\nvariants: {cpu: true}"})
    done = project.run(env={"CROSSWARP_CACHE_DIR": str(disk / "cache")})
    assert (done.code, "No space left on device" in done.out + done.err) == (3, True), done


@pytest.mark.parametrize("content", [b'{"variant": "cp', b"\xff" * 9])
def test_a_damaged_result_is_named_and_then_replaced(copying, content):
    copying.run()
    copying.write({".crosswarp/results/cpu/same.json": content, ".crosswarp/history.jsonl": content})
    done = copying.crosswarp("report")
    assert (done.code, "same.json is damaged" in done.err) == (2, True)
    assert (copying.run().code, copying.crosswarp("report").code) == (0, 0)


@pytest.mark.parametrize("link", ["", "results", "results/cpu", "results/cpu/build.log", "history.jsonl"])
def test_nothing_is_written_through_a_link_in_the_results_folder(project, tmp_path, link):
    outside = Project(tmp_path / "outside").write({"mine": "mine"}).root
    (path := project.root / ".crosswarp" / link).parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(outside / "mine" if "." in link else outside)
    done = project.write({"matrix.yaml": "build: echo a; touch $CROSSWARP_OUT/a\nvariants: {cpu: true}"}).run()
    assert (done.code, "is a link" in done.err) == ((0, False) if link.endswith(".log") else (2, True))
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"mine": "mine"}


def test_a_result_cannot_name_a_log_outside_its_folder(copying, tmp_path):
    copying.write({"matrix.yaml": "build: exit 1\nvariants: {cpu: true}"}).run()
    (tmp_path / "private").write_text("error: private text")
    path = copying.root / ".crosswarp/results/cpu/build.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"log": "../../private"}))
    assert "private" not in copying.crosswarp("report", "--format", "json").out


@pytest.mark.parametrize(
    "member", ["{outside}/planted", "{up}{outside}/planted", "a-1.data/scripts/{up}{outside}/planted"]
)
def test_a_wheel_cannot_write_outside_its_folder(project, tmp_path, member):
    with zipfile.ZipFile(project.root / "a-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("a-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("a-1.dist-info/RECORD", "")
        wheel.writestr(member.format(outside=tmp_path, up="../" * 20 + ".."), "text")
    done = project.write(
        {"matrix.yaml": "build: cp *.whl $CROSSWARP_OUT\nchecks: {a: ls}\nvariants: {cpu: true}"}
    ).run()
    assert (done.code, (tmp_path / "planted").exists()) == (1, False)
    assert "can't be installed" in done.results["cpu", "a"]["cause"]["message"]
