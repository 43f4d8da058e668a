"""How long `plan` and `report` take for 256 variants, the most that GitHub runs. The results are made up."""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from crosswarp.bench.timings import Timing
from crosswarp.explain.cause import CauseKind, make_cause
from crosswarp.git.calls import git, head
from crosswarp.matrix.load import load_matrix
from crosswarp.pipeline.store import Store
from crosswarp.results import Result, Status
from crosswarp.runtimes.model import Device, Environment, RuntimeName

VARIANTS = 256
TOOLKITS = ("cuda: 11.8", "cuda: 12.4", "cuda: 13.0", "rocm: 6.4")
HEAD = """\
support: {cuda: ">=11.8", rocm: ">=6.1"}
build: {run: make, inputs: [src]}
checks: {smoke: a, accuracy: {run: b, gpu: true}, perf: {bench: c, gpu: true}}
variants:
"""
PACKAGES = {f"package-{number}": "1.2.3" for number in range(30)}


def make_project(root: Path) -> None:
    (root / "src").mkdir(parents=True)
    rows = (f"  - {{{TOOLKITS[n % len(TOOLKITS)]}, name: v{n}, gpu-runs-on: gpu}}\n" for n in range(VARIANTS))
    (root / "matrix.yaml").write_text(HEAD + "".join(rows))
    git(root, "init", "-q")
    for name in "ab":
        (root / "src/kernel.cu").write_text(f"#ifdef __HIPCC__\nint {name};\n#endif\n")
        git(root, "add", ".")
        git(root, "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid", "commit", "-qm", name)


def night(root: Path, when: float) -> list[Result]:
    """One variant in eight fails its build. The others record 40 errors and 20 timings."""
    commit, results = head(root), []
    environment = Environment(runtime=RuntimeName.CONTAINER, id="0" * 64, packages=PACKAGES)
    for number, variant in enumerate(load_matrix(root / "matrix.yaml").variants):
        device = Device("a GPU", variant.archs[0].name, "1")
        steps = {
            "build": {},
            "audit": {},
            "smoke": {},
            "accuracy": {"device": device, "metrics": {f"error/{n}": random.random() for n in range(40)}},
            "perf": {"device": device, "timings": tuple(Timing(f"t{n}", 1 + random.random()) for n in range(20))},
        }
        if number % 8 == 0:
            steps = {"build": {"status": Status.FAILED, "cause": make_cause(CauseKind.COMPILE, f"error in v{number}")}}
        common = {"variant": variant.name, "status": Status.PASSED, "commit": commit, "environment": environment}
        results += [Result(step=step, time=when, **(common | fields)) for step, fields in steps.items()]
    return results


def measure(label: str, root: Path, runs: int, code: int, *arguments: object) -> None:
    walls, before = [], os.times()
    for _ in range(runs):
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "crosswarp", *map(str, arguments)], cwd=root, capture_output=True, check=False
        )
        walls.append(time.perf_counter() - started)
        if done.returncode != code or done.stderr:
            sys.exit(f"{label} exited with {done.returncode}: {done.stderr.decode()}")
    cpu = (sum(os.times()[2:4]) - sum(before[2:4])) / runs
    print(f"{label:44} {statistics.median(walls):5.2f} s wall (median), {cpu:5.2f} s CPU (mean)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--nights", type=int, default=14, help="of history")
    options = parser.parse_args()
    random.seed(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        root, plan, log = folder / "project", folder / "plan.json", folder / "log"
        make_project(root)
        measure("plan", root, options.runs, 0, "plan")
        measure("plan --since", root, options.runs, 0, "plan", "--since", "HEAD~")
        measure("plan --format github --save", root, options.runs, 0, "plan", "--format", "github", "--save", plan)
        log.write_text("a line of a compiler's output\n" * 2000)
        for result in night(root, time.time()):
            Store(folder / "jobs" / result.variant).save(result, log)
        report = ("report", folder / "jobs", "--plan", plan)
        measure("report", root, options.runs, 1, *report)
        for days in range(options.nights, 0, -1):
            Store(folder / "history").remember(*night(root, time.time() - days * 86_400))
        label = f"report, with {options.nights} nights of history"
        measure(label, root, options.runs, 1, *report, "--history", folder / "history")


if __name__ == "__main__":
    main()
