"""`--row`, in each command that takes it."""

import shlex

import pytest

MATRIX = """
    support: {cuda: ">=12.0", cpu: true, archs: [sm_75+]}
    env: {WORD: listed}
    build: {run: 'sh build.sh > "$CROSSWARP_OUT/built"', inputs: [build.sh]}
    checks: {unit: 'test -s "$CROSSWARP_OUT/built"'}
    variants: [{cpu: true}, {cuda: 12.4}]
"""
ROW = """{cpu: true, env: {WORD: "it's $extra"}}"""
BREAKS_THE_ROW = 'echo "$WORD"; [ "$WORD" = listed ] || ! echo "a.cpp:3:1: error: planted" >&2\n'


@pytest.fixture(autouse=True)
def start(project):
    return project.commit("start", {"matrix.yaml": MATRIX, "build.sh": 'echo "$WORD"\n'})


def test_plan_lists_only_the_rows_that_are_given(project):
    rows = ["--row", "{cuda: [12.1, 12.4], archs: [sm_75]}", "--row", "- {cuda: 13.0, archs: sm_80 sm_90, name: mine}"]
    variants = project.crosswarp("plan", *rows, "--format", "json").json["variants"]
    assert [(variant["name"], variant["archs"]) for variant in variants] == [
        ("cuda12.1-sm_75", ["sm_75"]),
        ("cuda12.4-sm_75", ["sm_75"]),
        ("mine", ["sm_80", "sm_90"]),
    ]
    assert variants[0]["steps"] == ["build", "audit", "unit"]


@pytest.mark.parametrize(
    ("row", "error"),
    [
        ("{cuda: 12.7}", "--row '{cuda: 12.7}': there is no CUDA 12.7; the nearest releases are 12.6, 12.8"),
        ("{cuda: 12.1, archs: [sm_120]}", "CUDA 12.1 can't compile for sm_120"),
        ("{cuda: 11.8}", "CUDA 11.8 is outside `support` (>=12.0)"),
        ("{cuda: 12.1, arch: sm_80}", "unknown key `arch` in a row; did you mean `archs`?"),
        ("{cuda:12.1}", "put a space after the colon"),
        ("{cuda: 12.1", "not valid YAML"),
        ("cuda12.1", "write one row in quotes"),
        ("", "a row needs exactly one of"),
        ("{cuda: 12.1, name: CPU}", "matrix.yaml already has a variant `CPU`"),
        ("{cuda: [12.1, 12.2], name: a}", "two variants would be named `a`"),
        ("{cuda: 12.1, name: ../a}", "can't be a name"),
    ],
)
def test_a_bad_row(project, row, error):
    done = project.crosswarp("plan", "--row", row)
    assert done.code == 2
    assert error in done.err


def test_a_row_runs_apart_from_the_variant_that_it_resembles_and_its_failure_can_be_repeated(project):
    project.commit("break", {"build.sh": BREAKS_THE_ROW})
    assert project.run("-v", "cpu").code == 0
    done = project.run("--row", ROW)
    assert (done.code, set(done.statuses)) == (1, {("cpu-row", step) for step in ("build", "audit", "unit")})

    repeated = project.crosswarp(*shlex.split(done.results["cpu-row", "build"]["repeat"])[1:])
    assert (repeated.code, "a.cpp:3: planted" in repeated.out) == (1, True)
    assert project.crosswarp("report", "--no-guards").code == 0
    assert project.crosswarp("report", "--no-guards", "--row", ROW).code == 1


def test_a_shell_in_a_row(project):
    done = project.crosswarp("shell", "--runtime", "host", "--row", ROW, "--", "printenv", "WORD")
    assert (done.code, done.out) == (0, "it's $extra\n")
    assert project.crosswarp("shell").err == "error: name a variant, or give a --row\n"


def test_triage_of_a_row(project):
    culprit = project.commit("break", {"build.sh": BREAKS_THE_ROW})
    project.commit("later", {"README": ""})
    done = project.crosswarp("triage", "--runtime", "host", "--format", "json", "--row", ROW)
    (report,) = done.json["reports"]
    assert (report["variants"], report["culprit"]) == (["cpu-row"], culprit)
    assert ROW in shlex.split(report["repeat"])


def test_a_report_does_not_take_the_results_of_another_row_of_that_name(project):
    project.commit("start", {"matrix.yaml": "build: 'touch $CROSSWARP_OUT/a'\nvariants: [{cpu: true}]"})
    assert project.run().code == 0
    assert project.run("--row", "{cpu: true, name: mine}").code == 0

    def status(row):
        return project.crosswarp("report", "--row", row, "--format", "json").statuses.get(("mine", "build"))

    assert status("{name: mine,  cpu: true}") == "passed"
    assert status("{cpu: true, name: mine, build: 'false'}") in (None, "not-run")


def test_no_row_takes_the_name_of_a_pair(project):
    row = "{cpu: true, name: sweep-cuda13.0-sm_86}"
    done = project.write({"matrix.yaml": "build: make\nvariants: [{cpu: true}]"}).crosswarp("plan", "--row", row)
    assert (done.code, "names a pair of the sweep" in done.err) == (2, True)
    assert project.write({"matrix.yaml": f"build: make\nvariants: [{row}]"}).crosswarp("plan").code == 2
