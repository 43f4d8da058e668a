import shutil

import pytest

from crosswarp.pipeline.keys import code_hash
from tests.support import REPOSITORY, Project


def misses(project, **env):
    done = project.run("-v", "one", "--verbose", env=env)
    return [line.removeprefix("verbose: one ") for line in done.err.splitlines() if "cache miss" in line]


def test_verbose_says_why_each_key_missed(small):
    assert misses(small)[0] == "build: cache miss: there is no earlier run in this folder to compare with"
    assert misses(small) == []
    small.write({"src/data": "2", "src/new": ""})
    assert misses(small) == [
        "build: cache miss: since it last ran, input src/data changed; input src/new added",
        "audit: cache miss: since it last ran, the build changed",
        "unit: cache miss: since it last ran, the build changed",
    ]


def test_a_miss_is_explained_against_the_last_run_even_if_that_was_a_hit(small):
    for compiler in ("gcc", "cc", "gcc"):
        small.run("-v", "one", env={"CC": compiler})
    small.write({"src/new": ""})
    assert misses(small, CC="gcc") == ["build: cache miss: since it last ran, input src/new added"]
    assert "variable CC changed" in misses(small, CC="c99")[0]


def test_verbose_masks_secrets_that_stand_in_a_command(project):
    build = "{run: 'touch $CROSSWARP_OUT/a # made-up-value https://me:a@b@mirror.invalid/', pass-env: [LICENCE]}"
    project.write({"matrix.yaml": f"build: {build}\nvariants: [{{cpu: true}}]"})
    assert "# *** https://***@mirror.invalid/" in project.run("--verbose", env={"LICENCE": "made-up-value"}).err


def test_a_toolkit_that_is_not_on_the_path_is_cached_too(project, tmp_path):
    nvcc = "#!/bin/sh\necho 'Cuda compilation tools, release 12.4, V12.4.131'\n"
    toolkit = Project(tmp_path / "toolkit").write({"bin/nvcc": nvcc, "include/cuda_runtime.h": ""}).root
    (toolkit / "bin/nvcc").chmod(0o755)
    project.write({"matrix.yaml": "build: nvcc >$CROSSWARP_OUT/a\nvariants: [{cuda: 12.4, libraries: {'*': []}}]"})
    builds = [project.run(env={"CUDA_HOME": str(toolkit)}).results["cuda12.4", "build"] for _ in range(2)]
    assert [(build["status"], build["cached"]) for build in builds] == [("passed", False), ("passed", True)]


def test_a_secret_that_changed_is_named_and_never_shown_or_stored(small, tmp_path):
    matrix = (small.root / "matrix.yaml").read_text().replace("inputs: [checks]", "inputs: [checks], pass-env: [A]")
    small.write({"matrix.yaml": matrix})
    cache = {"CROSSWARP_CACHE_DIR": str(tmp_path / "cache")}
    misses(small, A="first-value", **cache)
    assert misses(small, A="second-value", **cache) == ["unit: cache miss: since it last ran, variable A changed"]
    assert not any(b"-value" in path.read_bytes() for path in (tmp_path / "cache").rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("module", "again"),
    [("audit/rules.py", ["audit"]), ("backends/cuda.py", ["audit"]), ("test_results/reader.py", ["unit"])],
)
def test_a_pass_does_not_outlive_an_upgrade_of_the_rules_that_gave_it(small, tmp_path, module, again):
    copy = shutil.copytree(REPOSITORY / "src/crosswarp", tmp_path / "installed/crosswarp")
    small.write({"main.py": f"import sys; sys.path.insert(0, {str(copy.parent)!r}); import crosswarp.__main__"})
    small.run("-v", "one", module="main")
    with (copy / module).open("a") as file:
        file.write("# a sharper rule\n")
    done = small.run("-v", "one", module="main")
    assert [step for (_, step), result in done.results.items() if not result["cached"]] == again


def test_rules_that_have_moved_are_an_error_and_no_empty_hash():
    with pytest.raises(ModuleNotFoundError):
        code_hash("crosswarp.no_such_package")
