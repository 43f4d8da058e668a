import itertools
import json
import shutil
from types import SimpleNamespace

import pytest

from crosswarp.bench.timings import Timing
from crosswarp.matrix.model import Step
from crosswarp.pipeline.outcome import StepOutcome
from crosswarp.pipeline.steps.bench import gate
from crosswarp.results import Status
from crosswarp.runtimes.log import Log

SLOW = {"speed.json": '{"a": 1.03e-3, "b": 1e-3}'}


def bench(project, *arguments, runtime="host"):
    return project.crosswarp("bench", "--runtime", runtime, "--format", "json", *arguments)


def speeds(done):
    return {item["name"]: item["verdict"] for item in done.json["comparisons"]}


def perf(done):
    return done.results["cpu", "perf"]


def log(project):
    return (project.root / ".crosswarp/results/cpu/perf.log").read_text()


def repository(project):
    return {path: path.read_bytes() for path in (project.root / ".git").rglob("*") if path.is_file()}


def test_three_percent_is_slower_and_the_repository_is_untouched(project, timed):
    start = timed()
    before = repository(project.write(SLOW))
    done = bench(project, "--against", "HEAD")
    assert (done.code, speeds(done)) == (1, {"a": "slower", "b": "same"})
    first = done.json["comparisons"][0]
    assert (first["variant"], first["ratio"]) == ("cpu", pytest.approx(1.03))
    assert 1 < first["interval"][0] <= 1.03 <= first["interval"][1]
    assert (perf(done)["baseline"], perf(done)["cause"]["rule"]) == (start, "slower")
    assert perf(done)["repeat"].startswith(f"crosswarp bench --against {start} -v cpu")
    assert "in turns of 25 ms" in log(project)
    assert repository(project) == before


def test_a_regression_keeps_its_fingerprint_and_a_branch_compares_with_its_merge_base(project, timed):
    start = timed()
    project.git("checkout", "-qb", "topic")
    project.commit(files=SLOW)
    one = perf(project.run())
    project.commit(files={"speed.json": '{"a": 0.5e-3, "b": 2e-3}'})
    other = perf(project.run())
    assert (one["status"], other["status"], other["baseline"]) == ("failed", "failed", start)
    assert one["cause"]["fingerprint"] == other["cause"]["fingerprint"]
    assert [item["verdict"] for item in other["comparisons"]] == ["faster", "slower"]


def test_small_losses_add_up_against_the_baseline(project, timed):
    timed("baseline: v1")
    project.git("tag", "v1")
    project.commit(files={"speed.json": '{"a": 1.01e-3, "b": 1e-3}'})
    assert perf(project.run())["status"] == "passed"
    project.commit(files={"speed.json": '{"a": 1.02e-3, "b": 1e-3}'})
    assert perf(project.run())["status"] == "failed"


def test_the_same_build_passes_without_pairs(project, timed):
    timed()
    done = project.crosswarp("bench", "--runtime", "host", "--against", "HEAD")
    assert done.code == 0
    assert "a  +0.0% (+0.0% to +0.0%)  0 pairs  same" in done.out


def test_a_spent_budget_is_inconclusive(project, timed):
    timed()
    done = bench(project.write(SLOW), "--against", "HEAD", "--budget", "0.01s")
    assert (done.code, perf(done)["status"], set(speeds(done).values())) == (3, "measured", {"inconclusive"})
    assert "inconclusive after 1 pair: a, b" in perf(done)["reason"]


def test_both_sides_run_the_new_benchmark_and_unmatched_names_are_listed(project, timed):
    timed()
    source = (project.root / "bench.py").read_text().replace('"name": name', '"name": "new-" + name')
    done = bench(project.write({"bench.py": source, "speed.json": '{"a": 1e-3, "c": 1}'}), "--against", "HEAD")
    assert (done.code, speeds(done), perf(done)["status"]) == (0, {"new-a": "same"}, "passed")
    assert "only this build has timings: new-c" in perf(done)["reason"]
    assert "new-b" in perf(done)["reason"]


@pytest.mark.parametrize(
    ("old", "reason"),
    [
        ({"speed.json": "broken"}, "can't run these benchmarks"),
        ({"speed.json": '{"z": 1}'}, "no benchmark has the same name"),
        ({"matrix.yaml": "build: 'false'\nvariants: [{cpu: true}]"}, "does not build"),
        ({"matrix.yaml": "build: {run: x, inputs: [gone]}\nvariants: [{cpu: true}]"}, "can't be built"),
    ],
)
def test_an_unusable_baseline_is_never_a_pass(project, timed, old, reason):
    timed()
    project.commit(files=old)
    project.git("revert", "--no-edit", "HEAD")
    done = bench(project, "--against", "HEAD~")
    assert (done.code, perf(done)["status"], speeds(done)) == (3, "measured", {})
    assert reason in perf(done)["reason"]


def test_the_baseline_is_built_as_its_own_matrix_says(project, timed):
    timed()
    matrix = (project.root / "matrix.yaml").read_text().replace("cp speed.json", "sed s/1e/2e/ speed.json >")
    done = bench(project.write({"matrix.yaml": matrix.replace("_OUT", "_OUT/speed.json")}), "--against", "HEAD")
    assert speeds(done) == {"a": "slower", "b": "same"}


def test_sides_that_cannot_be_alive_together_run_in_sequence(project, timed, tmp_path):
    lock = f"import fcntl, time; fcntl.flock(f := open({str(tmp_path / 'lock')!r}, 'w'), 6)"
    waits = "; time.sleep(2 if os.getcwd().endswith(('/a/src', '/b/src')) else 0)"
    timed(extra=lock + waits)
    assert speeds(bench(project.write(SLOW), "--against", "HEAD")) == {"a": "slower", "b": "same"}
    assert "now run in sequence" in log(project)


def test_a_benchmark_that_fails_later_fails_the_check(project, timed, tmp_path):
    mark = str(tmp_path / "mark")
    timed(extra=f"if times['a'] > 1e-3: os.mkdir({mark!r})")
    done = bench(project.write(SLOW), "--against", "HEAD")
    assert (done.code, perf(done)["status"]) == (1, "failed")
    assert "FileExistsError" in log(project)


def test_a_package_in_the_sources_does_not_hide_the_old_one(project):
    build = "mkdir x-1.dist-info && cp WHEEL RECORD x-1.dist-info && python3 -m zipfile -c $CROSSWARP_OUT/x-1-py3-none-any.whl x.py x-1.dist-info"  # noqa: E501
    script = """
        import json, os, x
        json.dump({"benchmarks": [{"name": "a", "real_time": x.TIME}]}, open(os.environ["CROSSWARP_BENCH_JSON"], "w"))
    """
    matrix = {"build": build, "checks": {"perf": {"bench": "python3 -S bench.py"}}, "variants": [{"cpu": True}]}
    wheel = {"WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n", "RECORD": ""}
    project.commit(files={"matrix.yaml": json.dumps(matrix), "bench.py": script, "x.py": "TIME = 1", **wheel})
    assert speeds(bench(project.write({"x.py": "TIME = 2"}), "--against", "HEAD")) == {"a": "slower"}
    assert "run in sequence" in log(project)


def test_two_exports_need_no_history(project, timed, tmp_path):
    start = timed()
    project.run("--step", "build", "--export", tmp_path / "old")
    project.write(SLOW).run("--step", "build", "--export", tmp_path / "new")
    shutil.rmtree(project.root / ".git")
    done = bench(project, "--from", tmp_path / "new", "--against-from", tmp_path / "old")
    assert (done.code, speeds(done)["a"], perf(done)["baseline"]) == (1, "slower", start)


def test_an_export_carries_its_baseline_or_the_reason(project, timed, tmp_path):
    timed("budget: 0.01s")
    project.run("--export", tmp_path / "main")
    assert "needs a `baseline:`" in perf(project.run("--from", tmp_path / "main"))["reason"]
    project.git("checkout", "-qb", "topic")
    project.write(SLOW).run("--export", tmp_path / "topic")
    shutil.rmtree(project.root / ".git")
    assert perf(project.run("--from", tmp_path / "topic"))["comparisons"][0]["ratio"] == pytest.approx(1.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--against", "nowhere"], "not a commit"),
        (["--against", ""], "not a commit"),
        (["--against", "HEAD", "--against-from", "."], "use one of them"),
        (["--against-from", "nowhere"], "holds no export"),
        (["--step", "pref"], "perf"),
        (["--budget", "soon"], "is not a time"),
        (["--threshold", "0%"], "--threshold"),
    ],
)
def test_bad_usage(project, timed, arguments, message):
    timed()
    done = bench(project, *arguments)
    assert done.code == 2
    assert message in done.err


def test_nothing_is_built_for_a_gpu_that_is_not_there(project):
    matrix = "build: 'true'\nchecks: {perf: {bench: 'true', gpu: true}}\nvariants: [{rocm: 6.4, archs: [gfx942]}]"
    project.commit(files={"matrix.yaml": matrix})
    done = bench(project, "--against", "HEAD")
    assert (done.code, done.statuses) == (3, {("rocm6.4", "perf"): "not-run"})


@pytest.mark.engine
def test_turns_in_a_container(project, timed):
    timed("budget: 0.01s")
    done = bench(project.write(SLOW), "--against", "HEAD", runtime="container")
    assert done.json["comparisons"][0]["ratio"] == pytest.approx(1.03)
    assert "in turns" in log(project)
    assert "in sequence" not in log(project)


def test_a_project_below_the_top_whose_check_sees_git(project, timed):
    timed("git: true, budget: 0.01s")
    (project.root / "inner").mkdir()
    project.git("mv", "matrix.yaml", "bench.py", "speed.json", "inner")
    project.commit()
    project.write({"inner/speed.json": SLOW["speed.json"]})
    done = bench(project, "--matrix", "inner/matrix.yaml", "--against", "HEAD")
    assert done.json["comparisons"][0]["ratio"] == pytest.approx(1.03)
    assert "in sequence" not in (project.root / "inner/.crosswarp/results/cpu/perf.log").read_text()
    assert (
        "has no folder inner" in perf(bench(project, "--matrix", "inner/matrix.yaml", "--against", "HEAD~"))["reason"]
    )


class RecordedPairs:
    """Pairs whose ratios swing around 1 by a fixed share, and which use up a clock of their own."""

    def __init__(self, swing):
        self.ratios = itertools.cycle([1 + swing, 1 / (1 + swing)])
        self.clock = 0

    def time_side(self, side):
        return {"a": Timing("a", 1)}

    def in_sequence(self):
        self.clock += 1
        return {"new": {"a": Timing("a", next(self.ratios))}, "old": self.time_side("old")}


@pytest.mark.parametrize(("swing", "excused"), [(0.04, True), (0.2, False)])
def test_no_verdict_is_excused_only_if_three_times_the_threshold_is_ruled_out(tmp_path, monkeypatch, swing, excused):
    pairs = RecordedPairs(swing)
    monkeypatch.setattr(gate, "time", SimpleNamespace(monotonic=lambda: pairs.clock))
    measured = StepOutcome(status=Status.MEASURED, timings=(Timing("a", 1),))
    step = Step(name="perf", run="", kind="bench", budget=14)
    with Log(tmp_path / "log") as log:
        outcome = gate.decide(step, pairs, measured, SimpleNamespace(label="v1"), log)
    assert (outcome.status, outcome.excused) == (Status.MEASURED, excused)
    assert "inconclusive after 14 pairs" in outcome.reason
