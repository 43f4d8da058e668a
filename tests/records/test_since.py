"""`--since`, judged by records of real builds. `affected` also holds `plan` and `guards` to one answer."""

import shutil

import pytest

from tests.records.support import affected, build, needs, needs_nvcc

pytestmark = needs()

MATRIX = """
    defines: {rocm: [USE_ROCM]}
    build: {run: sh -e build.sh, pass-env: [MORE]}
    variants:
      - {cpu: true, name: plain}
      - {cpu: true, name: flagged, env: {FLAGS: -DUSE_ROCM -DLEVEL=3}}
      - {cpu: true, name: generated, env: {CONFIG: "#define USE_ROCM"}}
"""
SCRIPT = """
    echo "$CONFIG" >config.h
    g++ $FLAGS $MORE -c a.cpp -o "$CROSSWARP_OUT/a.o"
    if [ $CROSSWARP_VARIANT = plain ]; then cp shipped.h "$CROSSWARP_OUT"; fi
"""
SOURCE = """\
#include <stdint.h>
#include "config.h"
#include "derived.h"
#include "shipped.h"
int shared; // note
#ifdef USE_ROCM
int amd;
#endif
#if LEVEL > 2
int high;
#endif
#if IS_HIGH
int derived;
#endif
#ifdef INT32_MAX
int library;
#endif
#ifdef __GNUC__
int built_in;
#endif
#ifdef NOBODY
int nobody;
#endif
"""
FILES = {
    "matrix.yaml": MATRIX,
    "build.sh": SCRIPT,
    "a.cpp": SOURCE,
    "derived.h": "#if LEVEL > 2\n#define IS_HIGH 1\n#endif\n",
    "shipped.h": "// text\n",
    "unused.cpp": "",
    "README": "",
}
ALL = ["plain", "flagged", "generated"]


@pytest.fixture
def recorded(project):
    project.commit("start", FILES)
    build(project)
    return project


def edited(old, new):
    return {"a.cpp": SOURCE.replace(old, new)}


def test_what_each_edit_affects(recorded):
    expected = [
        (edited("shared", "other"), ALL),
        (edited("// note", "// other"), []),
        (edited("amd", "other"), ["flagged", "generated"]),
        (edited("high", "other"), ["flagged"]),
        (edited("derived;", "other;"), ["flagged"]),
        (edited("LEVEL > 2", "LEVEL > 1"), []),
        (edited("LEVEL > 2", "LEVEL > 3"), ["flagged"]),
        (edited("library", "other"), ALL),
        (edited("built_in", "other"), ALL),
        (edited("nobody", "other"), []),
        (edited("int nobody;", "it's"), ALL),
        (edited("NOBODY", "UINT8_MAX"), ALL),  # the record says nothing of a macro that was not tested before
        ({"shipped.h": "// other\n"}, ["plain"]),
        ({"unused.cpp": "#error"}, []),
        ({"README": "new"}, []),
        ({"build.sh": SCRIPT + "    # note\n"}, ALL),
        ({"stdint.h": ""}, ALL),
    ]
    for files, variants in expected:
        assert affected(recorded.write(files)) == variants, files
        recorded.git("checkout", ".")
        recorded.git("clean", "-f")


def test_without_a_record_only_inputs_count(recorded):
    recorded.write(edited("nobody", "other"))
    shutil.rmtree(recorded.root / ".crosswarp/builds/plain")
    (recorded.root / ".crosswarp/builds/flagged/record.json").write_text("{")
    assert affected(recorded) == ["plain", "flagged"]


@pytest.mark.parametrize(
    "earlier",
    [
        {"build.sh": SCRIPT.replace("$FLAGS", "-DNOBODY")},
        {"matrix.yaml": MATRIX + "    env: {MORE: -DNOBODY}\n"},
        {"derived.h": '#include "unused.cpp"\n'},
        {"new.h": ""},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_record_that_no_longer_holds_is_not_used(recorded, earlier):
    recorded.commit("never built here", earlier)
    assert affected(recorded.write({"unused.cpp": "#error"})) == ALL


def test_nor_is_one_that_was_made_with_other_variables(recorded, monkeypatch):
    monkeypatch.setenv("MORE", "-DNOBODY")
    assert affected(recorded.write(edited("nobody", "other"))) == ALL


def test_nor_one_of_another_environment(recorded, monkeypatch, tmp_path):
    recorded.write(edited("nobody", "other"))
    plan = recorded.crosswarp("plan", "--since", "HEAD", "--runtime", "prefix", "--format", "json")
    assert [variant["affected"] for variant in plan.json["variants"]] == [True] * 3
    monkeypatch.setenv("CPATH", str(tmp_path))
    assert affected(recorded) == ALL


def test_a_build_that_asks_git_is_never_spared_by_its_record(recorded):
    recorded.commit("git", {"matrix.yaml": MATRIX.replace("pass-env: [MORE]", "git: true")})
    build(recorded)
    assert affected(recorded.write({"README": "new"})) == ALL


def test_a_damaged_record_is_no_record(recorded):
    path = recorded.root / ".crosswarp/builds/plain/record.json"
    path.write_text(path.read_text().replace("build.sh", r"build\u0000.sh"))
    assert affected(recorded.write({"README": "new"})) == ["plain"]


def test_a_record_outlasts_edits_that_change_none_of_its_facts(recorded):
    recorded.commit("code", edited("shared", "other"))
    assert affected(recorded.write({"unused.cpp": "#error"})) == []
    recorded.commit("a directive that only some see", edited("int high;", "#define NOBODY"))
    assert affected(recorded.write({"unused.cpp": ""})) == ["flagged"]


def test_a_record_made_after_the_edit_serves_too(recorded):
    build(recorded.write(edited("int high;", "#include <stddef.h>")))
    assert affected(recorded) == ["flagged"]


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("g++ -x c++-header pre.h -o pre.h.gch; g++ -include pre.h", {"pre.h": "#include <stdint.h>\n"}),
        ("echo '#define INT32_MAX' >$TMPDIR/x.h; trap 'rm $TMPDIR/x.h' EXIT; g++ -include $TMPDIR/x.h", {}),
        ("g++ -D'INT32_MAX(x)=x'", {}),
        ("g++ @flags", {"flags": "-DINT32_MAX"}),
        ("g++ -include table.def", {"table.def": "#define INT32_MAX\n"}),
        ("g++ -include pop.h", {"pop.h": '_Pragma("pop_macro(\\"INT32_MAX\\")")\n'}),
        ("g++ -c embeds.cpp; g++", {"embeds.cpp": 'asm(".incbin \\"a.cpp\\"");\n'}),
    ],
    ids=[
        "precompiled header",
        "temporary header",
        "function-like flag",
        "response file",
        "odd suffix",
        "_Pragma",
        "embedded",
    ],
)
def test_the_other_ways_in_which_skipped_text_counts(project, command, files):
    script = f'{command} -c a.cpp -o "$CROSSWARP_OUT/a.o"\n'
    source = "#ifdef INT32_MAX\nint a;\n#endif\n"
    matrix = "build: sh -e build.sh\nvariants: [{cpu: true}]"
    project.commit("start", {"matrix.yaml": matrix, "build.sh": script, "a.cpp": source, **files})
    build(project)
    assert affected(project.write({"a.cpp": source.replace("a;", "b;")})) == ["cpu"]


def test_a_new_condition_counts_where_the_compiler_warns_of_conditions(project):
    matrix = """
        build: g++ -Werror $FLAGS -DA=0 -c a.cpp -o $CROSSWARP_OUT/a.o
        variants: [{cpu: true}, {cpu: true, name: strict, env: {FLAGS: -Wundef}}]
    """
    project.commit("start", {"matrix.yaml": matrix, "a.cpp": "#if A && defined(B)\nint a;\n#endif\n"})
    build(project)
    assert affected(project.write({"a.cpp": "#if B\nint a;\n#endif\n"})) == ["strict"]


@needs_nvcc
def test_each_pass_of_nvcc_is_judged_as_it_ran(project):
    source = """\
#if __CUDA_ARCH__ >= 1000
int blackwell;
#elif defined(__CUDA_ARCH_FEAT_SM90_ALL)
int hopper;
#elif CUDART_VERSION < 12000
int old;
#endif
#ifdef __HIPCC__
int amd;
#endif
"""
    matrix = """
        build: nvcc -gencode arch=compute_$A,code=sm_$A -c k.cu -o $CROSSWARP_OUT/k.o
        variants:
          - {cuda: 13.0, archs: [sm_80], env: {A: 90a}}
          - {cuda: 13.0, archs: [sm_90a], env: {A: 90}, name: plain}
    """
    project.commit("start", {"matrix.yaml": matrix, "k.cu": source})
    build(project)
    for old, variants in {"blackwell": [], "hopper": ["cuda13.0"], "old": [], "amd": []}.items():
        assert affected(project.write({"k.cu": source.replace(old, "other")})) == variants, old

    said = project.write({"k.cu": source.replace("old", "other")}).crosswarp("guards", "--since", "HEAD").out
    assert "k.cu:6: now compiles differently for cuda<7.0, cuda7.0," in said
    done = project.write({"k.cu": source.replace("blackwell", "other")}).crosswarp("plan", "--since", "HEAD")
    assert done.err == "warning: k.cu:2: no variant compiles this changed line\n"
