"""Random edits, judged by the real compilers: the object cache is never stale.

Each build compiles twice, through the cache and without it. Every piece of code holds a marker, which ends up in the
object, so the two can be compared although nvcc's output is not reproducible.
"""

import random
import re

import pytest

pytestmark = pytest.mark.engine

MATRIX = """
    defines: {rocm: [USE_ROCM]}
    hipify: false
    env: {NVCC_APPEND_FLAGS: -DSETTING=MARK0, HIPCC_COMPILE_FLAGS_APPEND: -DSETTING=MARK0}
    build: {run: bash -e -o pipefail src/build.sh, inputs: [src]}
    variants:
      - {cuda: 12.4, archs: [sm_80, sm_90]}
      - {rocm: 6.4, archs: [gfx90a, gfx1100]}
"""
BUILD = r"""
    flags="-Isrc/first -Isrc/second -DFLAG=MARK0 -MD -MF a.d -c src/a.cu"
    if [ $CROSSWARP_BACKEND = cuda ]; then
      flags="-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 $flags"
      compile="nvcc -Xfatbin -compress=false $flags"
    else
      compile="hipcc -include hip/hip_runtime.h -DUSE_ROCM -x hip $flags"
    fi
    $compile -o cached.o
    CCACHE_DISABLE=1 $compile -o fresh.o
    for object in fresh cached; do grep -aoE 'MARK[0-9]+' $object.o | sort -u >"$CROSSWARP_OUT/$object"; done
    cp cached.o "$CROSSWARP_OUT/a.o"
    ccache -d "$CROSSWARP_COMPILER_CACHE" --print-stats | grep direct_cache_hit
"""
SOURCE = """
    #define TEXT_OF(name) #name
    #define KEEP(name) *out++ = TEXT_OF(name);
    __attribute__((host, device)) void all(const char** out) {
    #ifdef USE_ROCM
    KEEP(MARK0) /* rocm */
    #else
    KEEP(MARK0) /* cuda */
    #endif
    KEEP(FLAG) KEEP(SETTING)
    #if !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)
    KEEP(MARK0) /* host */
    #include "host.h"
    #endif
    #if __CUDA_ARCH__ >= 900 || defined(__gfx1100__)
    KEEP(MARK0) /* second arch */
    #include "arch.h"
    #endif
    #if __CUDA_ARCH__ >= 1000
    KEEP(MARK0) /* nobody */
    #endif
    #include "shared.h"
    #if __has_include("extra.h")
    #include "extra.h"
    #endif
    }
    __attribute__((global)) void kernel(const char** out) { all(out); }
"""
HEADERS = ("host", "arch", "shared")
KINDS = [
    "rocm",
    "cuda",
    "host",
    "second arch",
    "nobody",
    "header",
    "header",
    "flag",
    "setting",
    "shadow",
    "extra",
    "note",
]


def edit(project, kind, mark, seeded):
    def replace(name, pattern, new):
        path = project.root / name
        path.write_text(re.sub(pattern, new, path.read_text()))

    header = seeded.choice(HEADERS)
    first, extra, spare = (project.root / "src" / name for name in (f"first/{header}.h", "extra.h", "spare.h"))
    if kind == "header":
        replace(f"src/second/{header}.h", r"MARK\d+", mark)
    elif kind == "flag":
        replace("src/build.sh", r"FLAG=MARK\d+", f"FLAG={mark}")
    elif kind == "setting":
        replace("matrix.yaml", r"MARK\d+", mark)
    elif kind == "shadow":
        first.unlink() if first.exists() else first.write_text(f"KEEP({mark})\n")
    elif kind == "extra":
        extra.rename(spare) if extra.exists() else spare.rename(extra)
    elif kind == "note":
        project.write({"src/note.py": mark})
    else:
        replace("src/a.cu", rf"MARK\d+(?=\) /\* {kind} \*/)", mark)


def build(project, exports):
    done = project.run("--step", "build", "--export", exports, runtime="container")
    logs = {path.parent.name: path.read_text() for path in project.root.glob(".crosswarp/results/*/build.log")}
    assert [done.statuses[name, "build"] for name in logs] == ["passed", "passed"], logs
    built = {name: {file: (exports / name / "out" / file).read_text() for file in ("fresh", "cached")} for name in logs}
    return built, max(int(log.split()[-1]) for log in logs.values())


@pytest.mark.parametrize(("seed", "rounds"), [(1, 1), pytest.param(2, 6, marks=pytest.mark.slow)])
def test_no_object_is_stale(project, tmp_path, seed, rounds):
    headers = {f"src/second/{name}.h": "KEEP(MARK0)\n" for name in HEADERS}
    others = {"src/spare.h": "KEEP(MARK999999)\n", "src/first/empty.h": "", "src/note.py": ""}
    project.commit("start", {"matrix.yaml": MATRIX, "src/build.sh": BUILD, "src/a.cu": SOURCE, **headers, **others})
    seeded = random.Random(seed)
    build(project, tmp_path / "exports")
    for number, kind in enumerate(seeded.sample(KINDS * rounds, len(KINDS) * rounds), 1):
        edit(project, kind, f"MARK{number}", seeded)
        after, hits = build(project, tmp_path / "exports")
        for name, built in after.items():
            assert built["cached"] == built["fresh"], (number, kind, name)
        if kind in ("host", "second arch", "flag", "setting"):  # the markers do reach the objects
            assert all(f"MARK{number}\n" in built["cached"] for built in after.values()), (number, kind)
    assert hits >= 2 * rounds
