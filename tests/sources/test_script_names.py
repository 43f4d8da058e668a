import pytest

from crosswarp.sources.script_names import ScriptKind, script_kind


@pytest.mark.parametrize(
    ("kind", "paths"),
    [
        (ScriptKind.CMAKE, "a/CMakeLists.txt cmake/Flags.cmake Config.cmake.in"),
        (ScriptKind.MAKE, "Makefile GNUmakefile Makefile.in rules.mk Make.inc"),
        (ScriptKind.PACKAGING, "setup.py a/pyproject.toml setup.cfg"),
        (ScriptKind.OTHER_BUILD, "meson.build BUILD BUILD.bazel .bazelrc CMakePresets.json SConstruct"),
        (ScriptKind.HELPER, "ci/run.sh Dockerfile.rocm tools/build_amd.py setup_rocm.py build-wheels"),
        (ScriptKind.TEMPLATE, "config.h.in kernel.cu.jinja"),
        (ScriptKind.PYTHON, "build/ops.py"),
        (ScriptKind.SETTINGS, "matrix.yaml ruff.toml"),
        (None, "a.cu build.cpp README.md docs/cmake.md LICENSE"),
    ],
)
def test_a_script_is_known_by_its_name(kind, paths):
    assert {path: script_kind(path) for path in paths.split()} == dict.fromkeys(paths.split(), kind)
