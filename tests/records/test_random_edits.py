"""Random edits to random projects, judged by the real compilers: `--since` never spares a variant that they change.

Each project is built once, for its records. Then every edit is made to a copy, and each variant builds all the copies,
with no cache and no tracer. Every piece of code holds a marker that names its pass and ends up in the object, so two
builds can be compared although nvcc's output is not reproducible.
"""

import random
import re
import shutil
from collections import Counter

import pytest

from crosswarp.matrix.load import load_matrix
from crosswarp.pipeline.affected import find_impact
from tests.records.support import build
from tests.support import Project

pytestmark = pytest.mark.engine

FLAGS = ["USE_ROCM", "FAST", "LEVEL"]
SETTINGS = ["FAST", "HAVE_FP8", "LEVEL"]  # a generated header may define these
CONDITIONS = [
    *(f"defined({name})" for name in [*FLAGS, "HAVE_FP8", "DERIVED", "NOBODY", "__CUDACC__", "__HIPCC__", "EOF"]),
    *(f"LEVEL {test}" for test in ["> 1", "== 1", ">= 3"]),
    *(f"__CUDA_ARCH__ {test}" for test in [">= 800", "== 860", ">= 900", "< 800", ">= 1000"]),
    *(f"defined(__{name}__)" for name in ["gfx90a", "gfx942", "gfx1100", "GFX9", "HIP_DEVICE_COMPILE"]),
    *["defined(__CUDA_ARCH_FEAT_SM90_ALL)", "CUDART_VERSION >= 12040", "__CUDACC_VER_MAJOR__ >= 13"],
]
# The archs come from a sum, so that neither matrix.yaml nor any script names them.
SCRIPT = r"""
    for setting in $SETTINGS; do echo "#define ${setting%=*} ${setting#*=}"; done >config.h
    case $CROSSWARP_BACKEND in
      cuda) a=$((ARCH + 1))$SUFFIX; nvcc -Xfatbin -compress=false -gencode arch=compute_$a,code=sm_$a $FLAGS -c k.cu ;;
      rocm) hipcc -nogpuinc -nogpulib --offload-arch=gfx$((ARCH + 1)) -x hip $FLAGS -c k.cu ;;
      cpu) g++ -x c++ $FLAGS -c k.cu ;;
    esac
    g++ $FLAGS -c host.cpp
    cp k.o host.o $SHIPPED "$CROSSWARP_OUT"
"""
BUILD_EVERY_COPY = r"""
    out=$CROSSWARP_OUT
    for copy in *; do
      mkdir $copy/out
      if (cd $copy; CROSSWARP_OUT=out sh -e build.sh); then
        for file in $copy/out/*; do
          case $file in *.o) grep -aoE 'MARK[0-9]+_\w+_END' $file | sort -u || true ;; *) cat $file ;; esac
        done
      else
        echo failed
      fi >$out/$copy
    done
"""
MARKS = """
    #if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    #define KEEP(name) *out++ = #name "_device_END";
    #else
    #define KEEP(name) *out++ = #name "_host_END";
    #endif
    #if defined(__CUDACC__) || defined(__HIPCC__)
    #define BOTH __attribute__((host, device))
    #define DEVICE __attribute__((device))
    #else
    #define BOTH
    #define DEVICE
    #endif
"""
PIECES = ["a.h", "b.h", "c.h"]
EDITABLE = ["k.cu", "k.cu", "host.cpp", "derived.h", "unused.h", *PIECES]


class Author:
    """Writes a random project, and random edits to it."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.marks = iter(range(10**6))

    def condition(self):
        first, second = self.random.sample(CONDITIONS, 2)
        return self.random.choice([first, first, first, f"!({first})", f"{first} && {second}", f"{first} || {second}"])

    def mark(self):
        return f"KEEP(MARK{next(self.marks)}) // note"

    def block(self, inside=None):
        lines = [f"#if {self.condition()}", inside or self.mark()]
        if self.random.random() < 0.3:
            lines += [f"#elif {self.condition()}", self.mark()]
        if self.random.random() < 0.2:
            lines += ["#else", self.mark()]
        return "\n".join([*lines, "#endif"])

    def body(self, includes=()):
        blocks = [self.mark(), *(self.block() for _ in range(3))]
        blocks += [self.block(f'#include "{name}"') for name in includes]
        return "\n".join(self.random.sample(blocks, len(blocks))) + "\n"

    def row(self, start, archs):
        def some(names):
            return [f"{name}={self.random.randint(1, 3)}" for name in names if self.random.random() < 0.35]

        arch = self.random.choice(archs)
        flags = some(FLAGS)
        settings = some(name for name in SETTINGS if name not in "".join(flags))
        env = {
            "ARCH": int(arch.rstrip("a")) - 1,
            "SUFFIX": "a" * arch.endswith("a"),
            "FLAGS": " ".join(f"-D{flag}" for flag in flags),
            "SETTINGS": " ".join(settings),
            "SHIPPED": self.random.choice(["", *PIECES, "unused.h"]),
        }
        return f"  - {{{start}, env: {env}}}\n"

    def project(self):
        rows = [
            self.row("cpu: true", ["1"]),
            self.row("cuda: 12.4, archs: [sm_80]", ["75", "80", "86", "90", "90a"]),
            self.row("rocm: 6.4, archs: [gfx90a]", ["908", "942", "1100"]),
        ]
        top = '#include <stdio.h>\n#include "config.h"\n#include "marks.h"\n#include "derived.h"\n'
        return {
            # `defines` is what a user may believe. The rows' flags needn't agree.
            "matrix.yaml": "defines: {rocm: [USE_ROCM]}\nbuild: sh -e build.sh\nvariants:\n" + "".join(rows),
            "build.sh": SCRIPT,
            "marks.h": MARKS,
            "derived.h": f"#if {self.condition()}\n#define DERIVED 1\n#endif\n",
            "k.cu": f"{top}BOTH void f(const char** out) {{\n{self.body(PIECES[:2])}}}\n"
            "DEVICE void k(const char** out) { f(out); }\nDEVICE void (*keep)(const char**) = k;\n",
            "host.cpp": f"{top}void g(const char** out) {{\n{self.body(PIECES[1:])}}}\n",
            **{name: self.body() for name in [*PIECES, "unused.h"]},
        }

    def edit(self, files):
        name = self.random.choice(EDITABLE)
        lines = files[name].split("\n")
        place = self.random.choice([n for n, line in enumerate(lines) if re.match("KEEP|#(el)?if |#define", line)])
        line = lines[place]
        if re.match("#(el)?if ", line):
            lines[place] = f"{line.split()[0]} {self.condition()}"
        elif name == "derived.h":
            lines[place] = self.random.choice(["", f"{line}\n#undef LEVEL", f"{line}\n#define NOBODY"])
        else:
            choices = [self.mark(), self.mark(), "", "nonsense", f"{line} and more", self.block(), "#undef FAST"]
            lines[place] = self.random.choice(choices)
        return {name: "\n".join(lines)}


def really_built(folder, files, edits):
    """Build the project as it is, and then with each edit. Give, by variant, what each of those builds made."""
    copies = Project.create(folder)
    for number, edit in enumerate([{}, *edits]):
        copies.write({f"copies/{number}/{name}": text for name, text in (files | edit).items()})
    command = "{run: cd copies; bash -e ../all.sh, record: false, compiler-cache: false}"
    copies.write({"matrix.yaml": files["matrix.yaml"].replace("sh -e build.sh", command), "all.sh": BUILD_EVERY_COPY})
    build(copies, "--export", folder / "made", runtime="container")
    made = {}
    for variant in (folder / "made").iterdir():
        made[variant.name] = [(variant / "out" / str(number)).read_text() for number in range(len(edits) + 1)]
    return made


def judge(folder, seed, edit_count):
    """Count how each pair of an edit and a variant was judged."""
    author = Author(seed)
    files = author.project()
    edits = [author.edit(files) for _ in range(edit_count)]
    project = Project.create(folder / "project")
    project.commit("start", files)
    build(project, runtime="container")
    made = really_built(folder / "copies", files, edits)
    for name, (unedited, *_) in made.items():
        assert "_host_END" in unedited
        assert ("_device_END" in unedited) == (name != "cpu")

    counts = Counter()
    matrix = load_matrix(project.root / "matrix.yaml")
    for number, edit in enumerate(edits, 1):
        project.write(edit)
        for name, effect in find_impact(matrix, matrix.variants, "HEAD").variants.items():
            is_affected = made[name][number] != made[name][0]
            is_spared = "build" not in effect.steps
            assert not (is_affected and is_spared), (seed, number, name, edit)
            counts["affected" if is_affected else "unaffected"] += 1
            counts["spared"] += is_spared
        project.git("checkout", ".")
    shutil.rmtree(folder)
    return counts


@pytest.mark.parametrize(
    ("seeds", "edit_count"), [([1], 12), pytest.param(range(100, 115), 20, marks=pytest.mark.slow)], ids=["few", "300"]
)
def test_no_variant_is_wrongly_spared(tmp_path, seeds, edit_count):
    counts = Counter()
    for seed in seeds:
        counts += judge(tmp_path / str(seed), seed, edit_count)
    print(f"{counts['affected']} affected and none spared; {counts['spared']} of {counts['unaffected']} others spared")
    assert counts["affected"] >= edit_count * len(seeds) / 2
    assert counts["spared"] >= counts["unaffected"] / 2
