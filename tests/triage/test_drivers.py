import pytest

from crosswarp.triage.drivers import FileVersions, find_changed_driver, find_drivers, variables_changed_in

PYTEST = "[tool.pytest.ini_options]\n"
TWO_RUNS = "test:\n\tpytest\nslow:\n\tpytest -m slow\n"
WHEELS = '[tool.cibuildwheel]\ntest-requires = "pytest numpy"\ntest-command = "pytest {project}"\n'


def versions_of(files):
    return lambda path: FileVersions(*(text.encode() for text in files[path]))


@pytest.mark.parametrize(
    ("command", "build", "files", "drivers"),
    [
        ("make all", "true", {"Makefile": "cc a.c; sh ci/go.sh", "a.c": "", "ci/go.sh": ""}, ["Makefile", "ci/go.sh"]),
        (
            "ci/a",
            "true",
            {"ci/a": '. "$(dirname "$0")/b"', "ci/b": "cat ../list", "list": ""},
            ["ci/a", "ci/b", "list"],
        ),
        ("python -m tools.go", "true", {"tools/go.py": "import ops", "ops.py": ""}, ["tools/go.py"]),
        ("python -m go", "true", {"go.py": ""}, ["go.py"]),
        ("$CROSSWARP_OUT/all", "bash -e make.sh", {"make.sh": "", "cmake/a.cmake": ""}, ["cmake/a.cmake", "make.sh"]),
        ('sh "$CROSSWARP_OUT/f.sh"', 'cp f.sh "$CROSSWARP_OUT"', {"f.sh": ""}, []),
    ],
)
def test_what_drives_the_tests(command, build, files, drivers):
    versions = versions_of({path: (text, text) for path, text in files.items()})
    assert sorted(find_drivers(command, build, files, versions)) == drivers


@pytest.mark.parametrize(
    ("at_head", "reverted", "changes"),
    [
        ("add_test(NAME sum\n COMMAND sum)", "add_test(NAME sum COMMAND true)", True),
        ("add_test(sum sum)", "add_test(sum sum)\nset_tests_properties(sum PROPERTIES WILL_FAIL ON)", True),
        ("add_test(${name} ${name} --all)", "add_test(${name} ${name})", True),
        ("set(A 1)\nadd_test(sum sum)\nadd_test(new new)", "add_test(sum sum)", False),
        (PYTEST + "filterwarnings = ['error']", PYTEST, True),
        (PYTEST + "markers = ['slow']", PYTEST, False),
        ("check:\n\tpytest\n\tFP8=1 pytest\n", "check:\n\tpytest\n", True),
        ("all: a b\na:\n\tpytest\nb:\n\tFP8=1 pytest\n", "all: a\na:\n\tpytest\nb:\n\tFP8=1 pytest\n", True),
        ("all: t-8 t-16\nt-%:\n\tBITS=$* pytest\n", "all: t-16\nt-%:\n\tBITS=$* pytest\n", True),
        ("for n in 8 16; do\n  BITS=$n pytest\ndone", "for n in 16; do\n  BITS=$n pytest\ndone", True),
        ("FLAGS = -O3\ncheck:\n\tpytest\n", "FLAGS = -O2\ncheck:\n\tpytest\n", False),
        ("ALL = --fp8\nARGS = $(ALL)\nt:\n\tpytest $(ARGS)\n", "ALL =\nARGS = $(ALL)\nt:\n\tpytest $(ARGS)\n", True),
        ("RUNS = test slow\nall: $(RUNS)\n" + TWO_RUNS, "RUNS = test\nall: $(RUNS)\n" + TWO_RUNS, True),
        ("SRC = a.cu \\\n  b.cu  # new\n" + TWO_RUNS, "SRC = a.cu\n" + TWO_RUNS, False),
        ("SRC = a.cu\nSRC += pkg/b.py\n" + TWO_RUNS, "SRC = a.cu\n" + TWO_RUNS, False),
        ('[project]\nversion = "1.1"\n' + WHEELS, '[project]\nversion = "1.0"\n' + WHEELS, False),
        (WHEELS + PYTEST, PYTEST, False),
    ],
)
def test_a_change_that_a_pass_under_the_same_name_would_hide(at_head, reverted, changes):
    found = find_changed_driver(["sum"], ["file"], versions_of({"file": (at_head, reverted)}))
    assert (found == "file") is changes


@pytest.mark.parametrize(
    "driver",
    [
        "export DTYPES = fp32 fp8",
        "ALL := fp32 fp8\nexport DTYPES = $(ALL)",
        "export DTYPES = fp32 \\\n  fp8",
        'export A=1 DTYPES="fp32 fp8"',
        'session.env["DTYPES"] = "fp32 fp8"',
        'run(env={"DTYPES": "fp32 fp8"})',
        'set(ENV{DTYPES} "fp32 fp8")',
    ],
)
def test_a_variable_whose_value_the_revert_changes(driver):
    at_head = f"SAME = 1\n{driver}\n".encode()
    changed = variables_changed_in(FileVersions(at_head, at_head.replace(b"fp8", b"")))
    assert ("DTYPES" in changed, "SAME" in changed) == (True, False)
