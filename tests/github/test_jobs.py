import json

import pytest

from crosswarp.github.jobs import trial_jobs
from crosswarp.matrix.load import load_matrix
from crosswarp.triage.model import Need, Revert
from tests.reports.samples import report

MATRIX = """
    build: {run: make, inputs: [src]}
    checks:
      smoke: {run: a, inputs: [smoke]}
      accuracy: {run: b, inputs: [accuracy], gpu: true}
    variants:
      - {cpu: true}
      - {cuda: 12.4, runs-on: big, gpu-runs-on: [self-hosted, h100]}
      - {rocm: 6.4, canary: true}
"""


@pytest.fixture(autouse=True)
def first_commit(project):
    project.commit("start", {"matrix.yaml": MATRIX, "src/a": "", "smoke/a": "", "accuracy/a": ""})


def plan(project, *arguments):
    """The sessions of each job, and the steps that the plan requires."""
    path = project.root.with_name("plan.json")
    done = project.crosswarp("plan", "--format", "github", "--save", path, *arguments)
    assert done.out.count("\n") == 1
    jobs = {job["id"]: (job["sessions"], job["gpu-sessions"]) for job in done.json["include"]}
    return jobs, {f"{r['variant']} {r['step']}" for r in json.loads(path.read_text())["results"] if r["required"]}


def test_gpu_checks_get_a_job_only_where_the_row_has_a_runner(project):
    jobs, required = plan(project)
    assert jobs == {
        "cpu": ("build(cpu),smoke(cpu),accuracy(cpu)", ""),
        "cuda12.4": ("build(cuda12.4),smoke(cuda12.4)", "accuracy(cuda12.4)"),
        "rocm6.4": ("build(rocm6.4),smoke(rocm6.4)", ""),
    }
    assert {step for step in required if "accuracy" in step} == {"cpu accuracy", "cuda12.4 accuracy"}
    cuda = project.crosswarp("plan", "--format", "github").json["include"][1]
    assert (cuda["runs-on"], cuda["gpu-runs-on"]) == (["big"], ["self-hosted", "h100"])


def test_the_build_job_makes_a_gpu_benchmarks_baseline(project):
    jobs, _ = plan(project.write({"matrix.yaml": MATRIX.replace("run: b", "bench: b")}))
    assert jobs["cuda12.4"] == ("build(cuda12.4),smoke(cuda12.4),accuracy(cuda12.4)", "accuracy(cuda12.4)")
    assert jobs["rocm6.4"] == ("build(rocm6.4),smoke(rocm6.4)", "")


def test_without_gpu_jobs_their_checks_stay_required(project):
    jobs, required = plan(project, "--no-gpu-jobs")
    assert jobs["cuda12.4"][1] == ""
    assert "cuda12.4 accuracy" in required


def test_a_change_gets_only_the_jobs_that_it_needs(project):
    project.commit("docs", {"README": ""})
    assert plan(project, "--since", "HEAD~") == ({}, set())
    assert "none of its inputs has changed since HEAD~" in project.crosswarp("plan", "--since", "HEAD~").out
    project.commit("a GPU test", {"accuracy/a": "new"})
    jobs, _ = plan(project, "--since", "HEAD~")
    assert jobs == {"cpu": ("build(cpu),accuracy(cpu)", ""), "cuda12.4": ("build(cuda12.4)", "accuracy(cuda12.4)")}
    first = project.crosswarp("plan", "--since", "HEAD~", "--format", "json").json["variants"][0]
    assert (first["affected"], first["needed"], first["reason"]) == (True, ["accuracy"], "accuracy/a was changed")


def test_a_change_that_no_variant_compiles_is_warned_of(project):
    source = "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 1000\nint {};\n#endif\n"
    project.commit("before", {"src/k.cu": source.format("a")})
    project.commit("after", {"src/k.cu": source.format("b")})
    done = project.crosswarp("plan", "--since", "HEAD~", "--format", "json")
    assert done.err.startswith("warning: src/k.cu")
    assert len(done.json["warnings"]) == 1


@pytest.mark.parametrize(("count", "code"), [(256, 0), (257, 2)])
def test_a_plan_past_githubs_limit_is_refused(project, count, code):
    rows = "".join(f"  - {{cpu: true, name: v{number}}}\n" for number in range(count))
    project.write({"matrix.yaml": f"build: make\nvariants:\n{rows}"})
    done = project.crosswarp("plan", "--format", "github")
    assert done.code == code
    assert ("GitHub allows 256" in done.err and not done.out) if code else len(done.json["include"]) == 256
    assert project.crosswarp("plan").code == 0


def test_a_trial_revert_gets_the_jobs_that_its_verdict_waits_for(project):
    head, trial = "a" * 40, "b" * 40
    missing = (
        Need(trial, "cuda12.4", "accuracy", fresh=True),
        Need(head, "cuda12.4", "smoke"),
        Need(trial, "rocm6.4", "accuracy"),
    )
    reports = [report(head, missing=missing, revert=Revert(commit=trial, message="", patch=""))]
    reports.append(report(head, missing=(Need(head, "cpu", "build"),)))
    jobs = trial_jobs(load_matrix(project.root / "matrix.yaml"), reports)
    assert [(job.commit, job.bundle, job.runs, job.sessions, job.gpu_sessions) for job in jobs] == [
        (trial, "one.bundle", 3, "build(cuda12.4)", "accuracy(cuda12.4)"),
        (head, "", 1, "build(cuda12.4),smoke(cuda12.4)", ""),
    ]
    assert len({job.id for job in jobs}) == 2


def test_a_pair_that_a_verdict_waits_for_is_swept_on_the_revert(project):
    text = '{support: {cuda: ">=12.0"}, build: make, variants: [{cuda: 12.4, runs-on: big}]}'
    matrix = load_matrix(project.write({"matrix.yaml": text}).root / "matrix.yaml")
    missing = (Need("b" * 40, "sweep-cuda12.1-sm_75", "build", fresh=True),)
    waiting = report("a" * 40, revert=Revert(commit="b" * 40, message="", patch=""), missing=missing)
    (job,) = trial_jobs(matrix, [waiting])
    assert (job.sweep, job.sessions, job.runs_on, job.bundle) == ("sweep-cuda12.1-sm_75", "", ("big",), "one.bundle")
