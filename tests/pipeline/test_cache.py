import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import Project


def rerun(project, *arguments, **options):
    """The steps of the variant `one` that really ran."""
    done = project.run("-v", "one", *arguments, **options)
    return [step for (_, step), result in done.results.items() if not result["cached"]]


def entries():
    return list(Path(os.environ["CROSSWARP_CACHE_DIR"]).glob("v1/steps/*"))


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({}, []),
        ({"README": "new"}, []),
        ({"checks/unit.sh": "true"}, ["unit"]),
        ({"src/new.h": ""}, ["build"]),
        ({"src/data": "2"}, ["build", "audit", "unit"]),
    ],
)
def test_only_what_an_edit_reaches_runs_again(small, edit, expected):
    assert rerun(small) == ["build", "audit", "unit"]
    assert rerun(small.write(edit)) == expected


def test_a_mode_a_variable_or_the_command_invalidates_a_step(small):
    rerun(small)
    (small.root / "src/build.sh").chmod(0o755)
    assert "build" in rerun(small)
    matrix = (small.root / "matrix.yaml").read_text()
    assert "build" in rerun(small.write({"matrix.yaml": matrix + "env: {A: 1}"}))
    assert "build" in rerun(small.write({"matrix.yaml": matrix.replace("bash src", "sh src")}))
    small.write({"matrix.yaml": matrix.replace("[src]", "[src], pass-env: A")})
    assert ["build" in rerun(small, env={"A": value}) for value in "112"] == [True, False, True]


def test_a_failure_is_never_reused_and_cancels_an_earlier_pass(small, tmp_path):
    small.write({"checks/unit.sh": f"test ! -e {tmp_path}/broken"})
    rerun(small)
    (tmp_path / "broken").touch()
    assert small.run("-v", "one", "--no-cache").code == 1
    assert rerun(small) == ["unit"]


@pytest.mark.parametrize("victim", ["entry.json", "out/data", "log"])
def test_a_damaged_entry_is_a_miss(small, victim):
    rerun(small)
    [entry] = [entry for entry in entries() if (entry / "out/data").exists()]
    (entry / victim).unlink() if victim == "log" else (entry / victim).write_text("")
    assert rerun(small) == ["build"]
    assert rerun(small) == []


def test_the_cache_stays_within_its_size(small):
    for number in range(3):
        small.write({"src/data": str(number) * 4_000_000})
        rerun(small, env={"CROSSWARP_CACHE_SIZE": "6M"})
    assert [(entry / "out/data").read_text()[0] for entry in entries() if (entry / "out/data").exists()] == ["2"]


def test_two_runs_at_once(small):
    runs = [small.start("run", "--runtime", "host") for _ in range(2)]
    outputs = [run.communicate() for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    assert rerun(small) == []


def test_clean_empties_the_cache(small):
    rerun(small)
    assert small.crosswarp("clean", env={"DOCKER_HOST": f"unix://{small.root}/none"}).code == 0
    assert entries() == []


@pytest.mark.parametrize("name", ["CC", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES"])
def test_an_inherited_variable_is_in_the_key_and_is_not_stored(small, name):
    values = ["hunter2-first", "hunter2-first", "hunter2-\udcff"]
    assert ["build" in rerun(small, env={name: value}) for value in values] == [True, False, True]
    for folder in (small.root / ".crosswarp", Path(os.environ["CROSSWARP_CACHE_DIR"])):
        assert [path for path in folder.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []


def edit_keeping_size_and_date(path, text):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.toolchain
@pytest.mark.parametrize("way", ["CPATH", "link to the folder", "link to the file", "link in a linked folder"])
def test_an_edit_to_a_header_outside_the_project_is_seen(small, tmp_path, way):
    header = Project(tmp_path / "outside").write({"lib/dep.h": "int a;"}).root / "lib/dep.h"
    small.write({"src/build.sh": 'gcc -Isrc -c src/a.c -o "$CROSSWARP_OUT/data"', "src/a.c": "#include <lib/dep.h>"})
    env = {}
    if way == "CPATH":
        env["CPATH"] = str(header.parents[1])
    elif way == "link to the folder":
        (small.root / "src/lib").symlink_to(header.parent)
    elif way == "link to the file":
        (small.root / "src/lib").mkdir()
        (small.root / "src/lib/dep.h").symlink_to(header)
    else:
        (tmp_path / "between").mkdir()
        (tmp_path / "between/dep.h").symlink_to(header)
        (tmp_path / "between/loop").symlink_to(".")
        (small.root / "src/lib").symlink_to(tmp_path / "between")
    assert [len(rerun(small, env=env)) for _ in range(2)] == [3, 0]
    edit_keeping_size_and_date(header, "int 1;")
    assert small.run("-v", "one", env=env).statuses["one", "build"] == "failed"


def test_a_link_within_the_project_is_keyed_by_the_content_behind_it(small):
    (small.root / "src/top").symlink_to("..")
    rerun(small)
    assert rerun(small.write({"README": ""})) == []
    assert rerun(small.write({"README": "new"})) == ["build"]


@pytest.mark.parametrize(
    "edited",
    [
        "env/SITE/dep.py",
        "env/SITE/dep-1.dist-info/RECORD",
        "editable/src/dep.py",
        "prefix/lib/cmake/Dep/DepConfig.cmake",
        "conda/include/dep/dep.h",
    ],
)
def test_an_edit_to_what_the_host_has_installed_is_seen(small, tmp_path, edited):
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"])
    site = next((tmp_path / "env").glob("lib/*/site-packages"))
    edited = edited.replace("env/SITE", str(site))
    origin = {"url": (tmp_path / "editable").as_uri(), "dir_info": {"editable": True}}
    Project(site).write(
        {"dep-1.dist-info/METADATA": "Name: dep\nVersion: 1", "dep-1.dist-info/direct_url.json": json.dumps(origin)}
    )
    (site / "package").mkdir()
    env = {
        "PATH": f"{tmp_path}/env/bin:{os.environ['PATH']}",
        "CMAKE_PREFIX_PATH": str(tmp_path / "prefix"),
        "CONDA_PREFIX": str(tmp_path / "conda"),
    }
    cached = []
    for content in ("1", None, "22"):
        if content:
            Project(tmp_path).write({edited: content})
        else:  # as a first import does
            (site / "package/__pycache__").mkdir()
        cached.append(small.run("-v", "one", env=env).results["one", "unit"]["cached"])
    assert cached == [False, True, False]
