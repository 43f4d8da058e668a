"""Hide a ROCm-only break among 30 commits to csrc/, and count the commits that triage builds to name it.

    python benchmarks/triage.py [--revision REV] [--seeds 0-19] [--variant NAME]...

Each placement starts from an empty cache, in real containers. Odd seeds put the error in a file that the culprit did
not touch. `git bisect run` searches the same history. Exits 1 on a wrong verdict or a missed target.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

import yaml

REPOSITORY = Path(__file__).parents[1]
COMMITS = 30
MOST_ON_AVERAGE, MOST_EVER = 3.5, 7

# File, old text, new text.
IN_TOUCHED_FILE = [
    ("src/vendor/library.cpp", "BLAS_ENUM(OP_T)", "CUBLAS_OP_T"),
    ("src/vendor/library.cpp", "HIP_R_8F_E5M2_FNUZ", "HIP_R_8F_E5M2FNUZ"),
    ("src/vendor/hipblas.cpp", "hipblasStatusToString(", "hipblasGetStatusString("),
    ("src/gpu/device.cpp", "hipDeviceProp_t properties", "hipDeviceProp properties"),
    ("src/gpu/device.cpp", "properties.multiProcessorCount", "properties.multiProcessorCount + 0 * cudaSuccess"),
    ("src/gpu/elementwise.cu", "Stream(io.stream)", "cudaStream_t(io.stream)"),
    ("src/gpu/runtime.h", "(void)GPU(GetLastError)()", "(void)cudaGetLastError()"),
]
ELSEWHERE = [
    ("src/vendor/blas.h", "#define HIPBLAS_V2", "#define HIPBLAS_V1"),
    ("src/vendor/blas.h", "Product* prepare_hipblas(", "Product* prepare_plain("),
    ("src/vendor/blas.h", "using Stream = hipStream_t;", "using Stream = hipEvent_t;"),
    ("cmake/rocm.cmake", "hidden -DUSE_ROCM", "hidden -DROCM"),
    ("cmake/rocm.cmake", '_DIR}/src" -MD', '_DIR}/include" -MD'),
    (
        "cmake/rocm.cmake",
        "target_sources(pgemm_blas PRIVATE src/vendor/hip",
        "# target_sources(pgemm_blas PRIVATE src/vendor/hip",
    ),
    ("cmake/rocm.cmake", "USE_ROCM __HIP_PLATFORM_AMD__", "__HIP_PLATFORM_AMD__"),
]


def git(root, *arguments):
    who = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid", "-c", "commit.gpgSign=false")
    return subprocess.check_output(["git", *who, *arguments], cwd=root, text=True).strip()


def commit(root, subject):
    git(root, "add", "-A")
    git(root, "commit", "-q", "-m", subject)
    return git(root, "rev-parse", "HEAD")


def start(root, revision, variants):
    """csrc/ and its smoke test as at `revision`, under today's matrix."""
    archive = subprocess.check_output(["git", "archive", revision, "csrc", "tests/extension"], cwd=REPOSITORY)
    subprocess.run(["tar", "x"], cwd=root, input=archive, check=True)
    matrix = yaml.safe_load((REPOSITORY / "matrix.yaml").read_text())
    kinds = ("cpu", "cuda", "rocm")
    named = {f"{k}{row[k]}".removesuffix("True"): row for row in matrix["variants"] for k in kinds if k in row}
    matrix["variants"] = [named[name] for name in variants]
    matrix["checks"] = {"smoke": matrix["checks"]["smoke"]}
    (root / "matrix.yaml").write_text(yaml.safe_dump(matrix))
    git(root, "init", "-q", "-b", "main")
    return commit(root, "Start")


def harmless_edit(csrc, number, rng, fault):
    """To any source or build file: a line rewritten, or new code, a third of which is for ROCm alone."""
    path = rng.choice(sorted(p for p in csrc.rglob("*") if p.suffix in (".h", ".cpp", ".cu", ".cuh", ".cmake", ".py")))
    lines = path.read_text().split("\n")
    at = rng.randrange(len(lines) - 1)
    # A change beside the break would make its revert conflict.
    near = "\n".join(lines[max(0, at - 1) : at + 2])
    if (
        rng.random() < 0.4
        and not lines[at].endswith("\\")
        and not any(text.strip() in near for text in fault if text.strip())
    ):
        lines[at] += " "
        path.write_text("\n".join(lines))
        return
    if path.suffix == ".cmake":
        text = f"set(note_{number} {number})\n"
    elif path.suffix == ".py":
        text = f"_NOTE_{number} = {number}\n"
    else:
        text = f"namespace pgemm {{ enum {{ kNote{number} = {number} }}; }}\n"
        guard = rng.choice(["defined(USE_ROCM)", "defined(USE_ROCM)", "!defined(USE_ROCM)", "", "", ""])
        text = f"#if {guard}\n{text}#endif\n" if guard else text
    path.write_text(f"{path.read_text()}\n{text}")


def plant(root, seed):
    rng = random.Random(seed)
    place = rng.randrange(COMMITS)
    name, old, new = rng.choice(ELSEWHERE if seed % 2 else IN_TOUCHED_FILE)
    for number in range(COMMITS):
        if number == place:
            text = (root / "csrc" / name).read_text()
            if old not in text:
                sys.exit(f"csrc/{name} has no {old!r} at this revision")
            (root / "csrc" / name).write_text(text.replace(old, new, 1))
            culprit = commit(root, f"Change {number}")
        else:
            harmless_edit(root / "csrc", number, rng, (old, new))
            commit(root, f"Change {number}")
    return culprit, f"csrc/{name}"


def bisect_count(root, good, culprit):
    """It is told the truth about each commit, without building it."""
    git(root, "bisect", "start", "--no-checkout", "HEAD", good)
    said = git(root, "bisect", "run", "sh", "-c", f"echo tried; ! git merge-base --is-ancestor {culprit} BISECT_HEAD")
    return said.splitlines().count("tried")


def measure(seed, arguments):
    with tempfile.TemporaryDirectory() as folder:
        (root := Path(folder, "project")).mkdir()
        good = start(root, arguments.revision, arguments.variant or ["cpu", "rocm6.4"])
        culprit, touched = plant(root, seed)
        command = [sys.executable, "-m", "crosswarp", "triage", "--good", good, "--runtime", "container"]
        started = time.monotonic()
        env = {**os.environ, "CROSSWARP_CACHE_DIR": f"{folder}/cache"}
        done = subprocess.run([*command, "--format", "json"], cwd=root, env=env, capture_output=True, check=False)
        reports = json.loads(done.stdout or "{}").get("reports", [])
        if len(reports) != 1:
            sys.exit(f"seed {seed}: {len(reports)} reports\n{done.stderr.decode()}")
        (report,) = reports
        right = (report["verdict"], report["culprit"]) == ("revert-verified", culprit)
        right &= (report["cause"]["file"] != touched) == bool(seed % 2)
        built, plain = len(report["tried"]), bisect_count(root, good, culprit)
        print(
            f"{seed:4}  {report['verdict']:15} {'right' if right else 'WRONG'} {built:5} {plain:6} "
            f"{time.monotonic() - started:7.0f}  {touched} -> {report['cause']['file']}",
            flush=True,
        )
        return right, built, plain


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--revision", default="d5c6025", help="of csrc/; the default is its first and smallest")
    parser.add_argument("--seeds", default="0-19", help="FIRST-LAST")
    parser.add_argument("--variant", action="append", help="default: cpu and rocm6.4")
    arguments = parser.parse_args()
    first, _, last = arguments.seeds.partition("-")
    print("seed  verdict               built bisect seconds  culprit's file -> error's file")
    rights, built, plain = zip(
        *(measure(seed, arguments) for seed in range(int(first), int(last or first) + 1)), strict=True
    )
    print(f"right: {sum(rights)} of {len(rights)}")
    print(f"commits built besides HEAD: mean {mean(built):.2f}, most {max(built)}")
    print(f"git bisect run:             mean {mean(plain):.2f}, most {max(plain)}")
    return not all(rights) or mean(built) > MOST_ON_AVERAGE or max(built) > MOST_EVER


if __name__ == "__main__":
    sys.exit(main())
