"""A sweep's pairs in the report."""

import time
from xml.etree import ElementTree

import pytest

from crosswarp.pipeline.store import Store
from crosswarp.results import Status
from crosswarp.runtimes.model import Environment, RuntimeName
from tests.reports.samples import cause, result

MATRIX = """
    support: {cuda: ">=12.2,<=12.4", archs: [sm_75, sm_80]}
    build: make
    variants: [{cuda: 12.4, archs: [sm_80]}]
"""
DAY = 86_400


@pytest.fixture
def head(project):
    return project.commit("start", {"matrix.yaml": MATRIX})


def save(folder, commit, name, chip, days_ago=0, **fields):
    environment = Environment(runtime=RuntimeName.PREFIX, id="1", compiler="12.4.131")
    shared = {"time": time.time() - days_ago * DAY, "environment": environment, "required": False}
    Store(folder).save(result(commit, name, **{"archs": (chip,), **shared, **fields}))
    if "status" not in fields:
        Store(folder).save(result(commit, name, "audit", **shared))


def read(project, name):
    return (project.root / ".crosswarp/report" / name).read_text()


def test_the_map_keeps_the_last_result_of_each_pair_with_its_age(project, head):
    folder = project.root / ".crosswarp"
    save(folder, "a" * 40, "sweep-cuda12.2-sm_75", "sm_75", days_ago=9)
    save(folder, "b" * 40, "sweep-cuda12.2-sm_75", "sm_75", days_ago=3, status=Status.FAILED, cause=cause())
    save(folder, "b" * 40, "sweep-cuda12.2-sm_80", "sm_80", days_ago=3)
    save(folder, "b" * 40, "cuda12.4", "sm_80", days_ago=2)
    save(folder, head, "sweep-cuda12.4-sm_75", "sm_75")
    save(folder, head, "sweep-cuda12.3-sm_75", "sm_80")  # it compiled for another arch

    assert project.crosswarp("report", "--no-guards").code == 0  # an earlier commit's failure doesn't fail this one
    page = read(project, "index.html")
    for classes, title, after in [
        ("broken old", "12.2, sm_75: failed, 3 days ago, at bbbbbbbbbbbb", "<small>3d</small>"),
        ("built old", "12.2, sm_80: built and audited, 3 days ago, at bbbbbbbbbbbb", "<small>3d</small>"),
        ("built old", "12.4, sm_80: built and audited, 2 days ago, at bbbbbbbbbbbb", "<small>2d</small>"),
        ("built", f"12.4, sm_75: built and audited, under a day ago, at {head[:12]}", "</td>"),
        ("supported", "12.3, sm_75: supported only", "</td>"),
    ]:
        assert f'<i class="box {classes}" role="img" title="{title}"></i>{after}' in page


def test_a_planned_sweep_needs_a_result_from_each_job_and_names_what_it_left_out(project, head):
    project.crosswarp("plan", "--save", ".crosswarp/plan.json")
    project.crosswarp("plan", "--sweep", "--most-jobs", "1", "--save", ".crosswarp/sweep.json")
    folder = project.root / ".crosswarp"
    save(folder, head, "cuda12.4", "sm_80")

    def report():
        return project.crosswarp(
            "report", "--no-guards", "--plan", folder / "plan.json", "--plan", folder / "sweep.json"
        )

    assert report().code == 3
    assert "its job left no result" in read(project, "summary.md")

    save(folder, head, "sweep-cuda12.2-sm_75", "sm_75")
    for step in ("build", "audit"):
        Store(folder).save(result(head, "sweep-cuda12.2-sm_80", step, Status.NOT_RUN, reason="no time", required=False))
    assert report().code == 0
    summary = read(project, "summary.md")
    assert "Steps: 2 passed. None ran on a GPU. Pairs of the sweep: 1 built, 4 not built." in summary
    assert "- `cuda12.2: sm_80`: no time" in summary
    assert "- `cuda12.3: sm_75 sm_80`: crosswarp isn't known to install this release" in summary
    assert "- `cuda12.4: sm_75`: this sweep had 1 job, and other toolkits came first" in summary
    assert "| `sweep-" not in summary
    assert len(ElementTree.fromstring(read(project, "junit.xml")).findall(".//skipped")) == 8

    save(folder, head, "sweep-cuda12.2-sm_75", "sm_75", status=Status.FAILED, cause=cause())
    assert report().code == 1
    assert "## ❌ Failed: 1 swept pair" in read(project, "summary.md")
    assert "| `sweep-cuda12.2-sm_75` | ❌ failed" in read(project, "summary.md")
