import random

import pytest

from crosswarp.guards.impact import FileEdit
from tests.guards import oracle
from tests.guards.support import load

MATRIX = """
    hipify: false
    defines: {rocm: [USE_ROCM]}
    variants:
      - {cpu: true}
      - {cuda: 11.8, archs: [sm_80]}
      - {cuda: 12.4, archs: [sm_80, sm_90]}
      - {rocm: 6.4, archs: [gfx942]}
"""
EVERY = ("cpu", "cuda11.8", "cuda12.4", "rocm6.4")
OLD = """\
#include <cuda_runtime.h>
shared(); // note
#ifdef USE_ROCM
amd();
#elif __CUDA_ARCH__ >= 1000
unbuilt();
#elif __CUDA_ARCH__ >= 900
hopper();
#elif CUDART_VERSION >= 12040
recent();
#endif
#if FLAG
flagged();
#endif
"""


def impact(project, path, old):
    """The variants that an edit affects by the matrix, and the changed lines that none compiles."""
    edit = FileEdit(project, path, old)
    names = [variant.name for variant in project.matrix.variants if edit.likely_reach(variant)]
    return tuple(names), tuple(edit.uncompiled_lines())


@pytest.mark.parametrize(
    ("old", "new", "variants", "uncompiled"),
    [
        ("shared()", "other()", EVERY, ()),
        ("// note", "/* a longer\n note */\n", (), ()),
        ("amd();", "amd(2);", ("rocm6.4",), ()),
        ("amd();\n", "", ("rocm6.4",), ()),
        ("amd();", "#include <x.h>\n#define FLAG 1", ("rocm6.4",), ()),
        ("hopper", "h100", ("cuda12.4",), ()),
        ("12040", "11080", ("cuda11.8",), ()),
        ("12040", "12000", (), ()),
        ("unbuilt", "blackwell", (), (6,)),
        ("flagged", "other", EVERY, ()),
        ("#if FLAG", "#if FLAG > 1", EVERY, ()),
        ("#if FLAG", "#if FLAG(", EVERY, ()),
        ("amd();", "it's", EVERY, ()),
        ("amd();", "k<<<1, 2", EVERY, ()),
        ("// note", "/* a\n /* b */", EVERY, ()),
        ("// note", "// caf\xe9", EVERY, ()),
        ("#if FLAG", "", EVERY, ()),
    ],
)
def test_the_variants_that_an_edit_affects(tmp_path, old, new, variants, uncompiled):
    edited = OLD.replace(old, new).encode("latin-1")
    assert impact(load(tmp_path, {"a.cpp": edited}, MATRIX), "a.cpp", OLD.encode()) == (variants, uncompiled)


def test_an_include_guard_is_part_of_the_code(tmp_path):
    old, new = b"#ifndef A_H\n#define A_H\nx\n#endif\n", b"#define A_H\nx\n"
    assert impact(load(tmp_path, {"a.h": new}, MATRIX), "a.h", old)[0] == EVERY


def edit(rng, name, text):
    lines = text.replace("\r", "").split("\n")
    places = [
        n for n, line in enumerate(lines) if line.startswith(("t", "#if ")) and line[-1] != "\\" and "9000" not in line
    ]
    at, writer = rng.choice(places), oracle.Writer(rng, name[1:].partition(".")[0])
    if lines[at][0] == "#":
        lines[at] = f"#if {writer.simple()}"
    else:
        lines[at] = rng.choice(["", "other;", f"{lines[at]}\n#undef FOO", f"{lines[at]}\n#include <cuda.h>"])
    return "\n".join(lines)


@pytest.mark.toolchain
def test_no_variant_that_cpp_sees_change_is_spared(tmp_path):
    rng, old = random.Random(0), oracle.generate(7, 150)
    new = {name: edit(rng, name, text) if name[0] == "f" else text for name, text in old.items()}
    project = load(tmp_path / "project", {name: text.encode() for name, text in new.items()}, MATRIX)
    said = {name: impact(project, name, old[name].encode())[0] for name in new if name[0] == "f"}
    assert sum(len(variants) < len(EVERY) for variants in said.values()) > 30
    options = {"hipify": (False,), "always": ("USE_ROCM",), "gfx": ("gfx942",)}
    settings = {
        "cpu": oracle.Setting("", [], [], [], cpu=True),
        "cuda11.8": oracle.Setting("", [(11, 8)], [], [80]),
        "cuda12.4": oracle.Setting("", [(12, 4)], [], [80, 90]),
        "rocm6.4": oracle.Setting("", [], [(6, 4, 3)], [], **options),
    }
    for variant, setting in settings.items():
        for build in oracle.builds(setting):
            before, after = (oracle.preprocess(tmp_path / "stubs", files, setting, build, 0) for files in (old, new))
            assert not [name for name in before if before[name] != after[name] and variant not in said[name]]


@pytest.mark.parametrize("archs", ["sm_80+", "sm_80"])
def test_a_variant_also_compiles_for_the_archs_of_its_libraries(tmp_path, archs):
    matrix = f"""
        support: {{cuda: ">=12.0", archs: [{archs}]}}
        variants:
          - {{name: plain, cuda: 12.4, archs: [sm_80]}}
          - {{name: both, cuda: 12.4, archs: [sm_80], libraries: {{"_hopper*.so": [sm_90a]}}}}
    """
    new = OLD.replace("hopper", "h100")
    assert impact(load(tmp_path, {"a.cu": new}, matrix), "a.cu", OLD.encode())[0] == ("both",)
