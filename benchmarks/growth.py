"""Times every command, also through nox, on a small input, a usual one and one ten times that.

Steps are shell commands on the host, so that the time is crosswarp's own. Memory is the largest process's.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from crosswarp.git.calls import git
from crosswarp.reports.columns import columns

# Source files, variants and commits; a log has 1,000 lines, and a library 100 kB, for each source file.
SIZES = {"small": (2, 1, 2), "usual": (200, 6, 30), "ten times": (2000, 60, 300)}
SOURCE = """#include <cuda.h>
#if CUDA_VERSION >= 11040
__device__ float sum{0}(float v) {{ for (int o = 16; o; o /= 2) v += __shfl_down(v, o); return v; }}
#endif
""" + "".join(f"int f{{0}}_{line}(int a) {{{{ return a + {line}; }}}}\n" for line in range(300))
MATRIX = """support: {cuda: ">=11.8", rocm: ">=6.1", cpu: true}
build: {run: test ! -e src/broken-$CROSSWARP_VARIANT; touch $CROSSWARP_OUT/a, inputs: [src]}
checks:
  smoke: {run: "true", inputs: [times.json]}
  perf: {bench: cp times.json $CROSSWARP_BENCH_JSON, inputs: [times.json]}
variants:
"""
COMMANDS = [
    "crosswarp init --print",
    "crosswarp plan",
    "crosswarp plan --since HEAD~1",
    "crosswarp run --step smoke --no-cache",
    "crosswarp run --step smoke",
    "nox -s smoke",
    "crosswarp shell v0 -- true",
    "crosswarp guards",
    "nox -s guards",
    "crosswarp guards --diff",
    "crosswarp lint",
    "crosswarp audit ../a.so",
    "crosswarp explain ../log",
    "crosswarp report",
    "crosswarp bench --against HEAD~1 -v v0",
    "crosswarp triage -v v0 --step build --good good",
    "nox -s triage -- -v v0 --step build --good good",
    "crosswarp clean",
]


def commit(root: Path) -> None:
    git(root, "add", "-A")
    git(root, "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid", "commit", "-m", "change")


def make_project(root: Path, files: int, variants: int) -> None:
    (root / "src").mkdir(parents=True)
    for number in range(files):
        (root / f"src/{number}.cu").write_text(SOURCE.format(number))
    (root / "CMakeLists.txt").write_text("project(a CUDA)\nadd_library(a SHARED src/0.cu)\n")
    (root / "matrix.yaml").write_text(MATRIX + "".join(f"  - {{cpu: true, name: v{n}}}\n" for n in range(variants)))
    (root / "noxfile.py").write_text("import crosswarp.nox\ncrosswarp.nox.register()\n")
    (root / "times.json").write_text('{"benchmarks": [{"name": "a", "stats": {"median": 1}}]}')
    (root / ".gitignore").write_text("__pycache__\n")
    (root.parent / "log").write_text("[1/9] Building CUDA object a.o\n" * 1000 * files + "a.cu(1): error: no\n")
    (root.parent / "a.c").write_text(f"char data[{files * 100_000}] = {{1}};")
    subprocess.run(["gcc", "-shared", "a.c", "-o", "a.so"], cwd=root.parent, check=True)
    git(root, "init")
    commit(root)
    add_commits(root, 1)
    git(root, "tag", "good")


def add_commits(root: Path, count: int, breaking: int | None = None) -> None:
    for number in range(count):
        if number == breaking:
            (root / "src/broken-v0").touch()
        else:
            with (root / "src/0.cu").open("a") as stream:
                stream.write(f"int later{count}_{number};\n")
        commit(root)


def measure(command: str, root: Path) -> str:
    settings = {"CROSSWARP_RUNTIME": "host", "CROSSWARP_CACHE_DIR": str(root.parent / "cache")}
    settings["DOCKER_HOST"] = f"unix://{root}/none"  # so that `clean` leaves the real engine's images alone
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        # A small go-between: a child's peak memory starts from its parent's.
        arguments = [shutil.which("time") or "/usr/bin/time", "-f", "%M", sys.executable, "-m", *command.split()]
        code = subprocess.call(arguments, cwd=root, env=os.environ | settings, stdout=output, stderr=output)
        seconds = time.perf_counter() - started
        output.seek(0)
        text = output.read().decode(errors="replace")
    if code > 1 or "Traceback" in text:
        sys.exit(f"{command} exited {code}:\n{text[-2000:]}")
    return f"{seconds:.2f} s, {int(text.split()[-1]) >> 10} MB"


def main() -> None:
    rows = {command: [command] for command in COMMANDS}
    for files, variants, commits in SIZES.values():
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder, "project")
            make_project(root, files, variants)
            for command, row in rows.items():
                if command.startswith("crosswarp triage"):
                    add_commits(root, commits, breaking=commits // 3)
                if "triage" in command:  # neither may profit from the other
                    shutil.rmtree(root / ".crosswarp")
                    shutil.rmtree(root.parent / "cache")
                row.append(measure(command, root))
    print(*columns([["command", *SIZES], *rows.values()]), sep="\n")


if __name__ == "__main__":
    main()
