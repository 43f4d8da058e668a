import pytest

from crosswarp.triage.drivers import FileVersions, find_changed_driver, find_drivers

PYTEST = "[tool.pytest.ini_options]\n"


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
    ],
)
def test_a_change_that_a_pass_under_the_same_name_would_hide(at_head, reverted, changes):
    found = find_changed_driver(["sum"], ["file"], versions_of({"file": (at_head, reverted)}))
    assert (found == "file") is changes
