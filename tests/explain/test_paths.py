import pytest

from crosswarp.explain.paths import Place, ProjectFiles

FILES = [
    "ext/src/k.cu",
    "ext/a/util.h",
    "ext/b/util.h",
    "ext/src/vector.h",
    "ext/python/pkg/ops.py",
    "ext/src/bind.cpp",
]


@pytest.mark.parametrize(
    ("logged", "own"),
    [
        ("/crosswarp/src/ext/src/k.cu", "ext/src/k.cu"),
        ("/tmp/pip-req-build-abc/src/k.cu", "ext/src/k.cu"),
        ("../../src/k.cu", "ext/src/k.cu"),
        ("/home/ci/ext/b/../a/util.h", "ext/a/util.h"),
        ("/tmp/tmpxft_0000012a_00000000-6_k.compute_80.ptx", "ext/src/k.cu"),
        ("/home/ci/ext/src/k.hip", "ext/src/k.cu"),
        ("/home/ci/ext/src/bind_hip.cpp", "ext/src/bind.cpp"),
        ("/venv/lib/python3.12/site-packages/pkg/ops.py", "ext/python/pkg/ops.py"),
        ("util.h", None),
        ("/usr/include/thrust/vector.h", None),
        ("/opt/other/include/vector.h", None),
        ("/venv/lib/python3.12/site-packages/torch/include/a/util.h", None),
        ("/tmp/build/_deps/dep/src/vector.h", None),
    ],
)
def test_a_path_is_traced_or_left_alone(logged, own):
    assert ProjectFiles(FILES, None).best_place([Place(logged)]).file == (own or logged)


def test_a_hipified_line_is_not_guessed_without_the_source():
    assert ProjectFiles(FILES, None).best_place([Place("ext/src/k.hip", 9)]) == Place("ext/src/k.cu", None)


def test_without_a_project_the_toolchains_own_files_are_passed_over():
    places = [Place("/usr/include/c++/12/bits/stl_algo.h", 5), Place("/ci/k.cu", 2)]
    assert ProjectFiles((), None).best_place(places) == places[1]
