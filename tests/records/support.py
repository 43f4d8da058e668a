"""Projects that are built for real on this machine, and their records."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from crosswarp.records.model import read_record


def _has_nvcc_13_0():
    return bool(shutil.which("nvcc")) and "release 13.0" in subprocess.getoutput("nvcc --version")


def needs(*programs):
    missing = [program for program in ("strace", "g++", *programs) if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


needs_nvcc = pytest.mark.skipif(not _has_nvcc_13_0(), reason="needs nvcc 13.0 on this machine")


def build(project, *arguments, **options):
    """Build every variant, which must pass."""
    done = project.run("--step", "build", *arguments, **options)
    logs = [path.read_text() for path in project.root.glob(".crosswarp/results/*/build.log")]
    assert {status for (_, step), status in done.statuses.items() if step == "build"} == {"passed"}, (done.out, logs)
    return done


def record_of(project, variant):
    record = read_record(project.root / ".crosswarp/builds" / variant / "record.json")
    assert record, (project.root / ".crosswarp/results" / variant / "build.json").read_text()
    return record


def compiled(record):
    """Map each source's name to its language, the archs of its passes, and the project's files that it opened."""
    found = {}
    for each in record.compiles:
        found[Path(each.source).name] = (each.language, [one.arch for one in each.passes], each.opened)
    return found


def affected(project, since="HEAD"):
    """The variants that `plan --since` would build. `guards --since` must name the same."""
    plan = project.crosswarp("plan", "--since", since, "--runtime", "host", "--format", "json").json["variants"]
    changed = project.crosswarp("guards", "--since", since, "--format", "json").json["changed"]
    named = {name for change in changed for name in change["variants"]}
    # A step that failed runs again whatever has changed, which is no concern of `guards`.
    names = [each["name"] for each in plan if "build" in each["needed"] and "did not pass" not in each["reason"]]
    assert names == [variant["name"] for variant in plan if variant["name"] in named], changed
    return names


def cache_hits():
    folder = Path(os.environ["CROSSWARP_CACHE_DIR"], "v1/compiler")
    lines = subprocess.check_output(["ccache", "-d", folder, "--print-stats"], text=True).splitlines()
    counts = dict(line.split("\t") for line in lines)
    return int(counts["direct_cache_hit"]) + int(counts["preprocessed_cache_hit"])


def compile_commands(project, variant):
    return json.loads((project.root / ".crosswarp/builds" / variant / "compile_commands.json").read_text())
