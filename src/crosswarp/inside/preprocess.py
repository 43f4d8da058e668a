"""Runs inside a variant, with only the standard library: preprocesses files before and after an edit, pass by pass.

It starts in the old tree. ../new holds the edited files, and ../request.json says what to do.
"""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

COMMON = ["-E", "-P", "-w", "-D__LINE__=0", '-D__DATE__=""', '-D__TIME__=""', '-D__TIMESTAMP__=""']
PLAIN = "plain"


def nvcc_passes(archs: list[str]) -> dict[str, list[str]]:
    """`nvcc -E` shows just one device pass, so we run the commands that nvcc itself would."""
    targets = [f"-gencode=arch=compute_{arch[3:]},code={arch}" for arch in archs]
    command = ["nvcc", "--dryrun", "-std=c++17", *targets, "-c", "input.cu"]
    plan = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    passes: dict[str, list[str]] = {}
    for line in plan.splitlines():
        if line.startswith("#$ PATH="):
            os.environ["PATH"] = line.partition("=")[2].strip()
        elif " -E " in line and '"input.cu"' in line:
            words = shlex.split(line[3:])
            arch = next((word.partition("=")[2] for word in words if word.startswith("-D__CUDA_ARCH__=")), None)
            name = f"sm_{arch[:-1]}" if arch else "host"
            passes[name + "'" * sum(known.rstrip("'") == name for known in passes)] = words[: words.index("input.cu")]
    return passes


def passes_for(request: dict[str, Any]) -> dict[str, list[str]]:
    home = os.environ.get("CUDA_HOME" if request["backend"] == "cuda" else "ROCM_PATH")
    passes = {
        PLAIN: [os.environ.get("CXX", "g++"), "-std=c++17", "-x", "c++", *([f"-I{home}/include"] if home else [])]
    }
    if request["backend"] == "cuda":
        passes |= nvcc_passes(request["archs"])
    if request["backend"] == "rocm":
        hipcc = ["hipcc", "-std=c++17", "-x", "hip"]
        passes["host"] = [*hipcc, "--cuda-host-only", f"--offload-arch={request['archs'][0]}"]
        passes |= {arch: [*hipcc, "--cuda-device-only", f"--offload-arch={arch}"] for arch in request["archs"]}
    if request["hipified"]:
        passes |= {f"{name}, hipified": [*command, *request["hipified"]] for name, command in passes.items()}
    return passes


def preprocess(command: list[str]) -> tuple[str, str]:
    """A digest of the output less its spacing, and the first error."""
    done = subprocess.run(command, capture_output=True, check=False)
    errors = [line for line in done.stderr.decode(errors="replace").splitlines() if "error" in line]
    failure = (errors or ["it failed"])[0] if done.returncode else ""
    return hashlib.sha256(b" ".join(done.stdout.split())).hexdigest(), failure


def main() -> None:
    request = json.loads(Path("../request.json").read_bytes())
    for header in request["stubs"]:
        (stub := Path("../stubs", header)).parent.mkdir(parents=True, exist_ok=True)
        if not stub.is_dir():
            stub.touch()
    jobs = {
        (path, name): [*command, *COMMON, *request["flags"], "-idirafter", "../stubs", f"./{path}"]
        for name, command in passes_for(request).items()
        for path in request["files"]
        if not (name.startswith(PLAIN) and path.endswith((".cu", ".hip")))
        and (request["backend"] == "rocm" or not path.endswith(".hip"))
    }
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        before = list(pool.map(preprocess, jobs.values()))
        shutil.copytree("../new", ".", dirs_exist_ok=True)
        after = list(pool.map(preprocess, jobs.values()))
    results = [
        {"path": path, "name": name, "same": old[0] == new[0] and bool(old[1]) == bool(new[1]), "error": old[1]}
        for (path, name), old, new in zip(jobs, before, after)  # noqa: B905 - an image's Python may be 3.9
    ]
    Path(os.environ["CROSSWARP_OUT"], "passes.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main()
