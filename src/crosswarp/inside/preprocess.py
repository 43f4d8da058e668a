"""Preprocesses files before and after an edit, in each pass of a variant's compilers, and compares the outputs.

A "pass" is one trip of a compiler through a file: a GPU compiler makes one for the host, and one for each GPU arch.

This script runs in the variant's environment, with only the standard library. The working folder has the unedited
sources. In the workspace, new/ has the edited files, and request.json the fields of `guards.verify._Request`.
"""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

# These macros are pinned, because changed line numbers and times must not count as a difference in the output.
FIXED_MACROS = ["-D__LINE__=0", '-D__DATE__=""', '-D__TIME__=""', '-D__TIMESTAMP__=""']
PREPROCESS = ["-E", "-P", "-w", *FIXED_MACROS]  # with no line markers and no warnings
PLAIN_PASS = "plain"  # the name of the ordinary C++ compiler's pass
WORKSPACE = Path(__file__).resolve().parent
STUBS_FOLDER = str(WORKSPACE / "stubs")  # empty stub headers, which replace those that the variant lacks
NO_ERROR = ""


class Run(NamedTuple):
    """The command that preprocesses some of the edited files in one pass."""

    paths: list[str]
    pass_name: str
    command: list[str]
    folder: str = "."
    is_recorded: bool = False


class Output(NamedTuple):
    """The result of preprocessing one file."""

    digest: str
    error: str
    """The first error message, or NO_ERROR."""


def nvcc_passes(archs: list[str]) -> dict[str, list[str]]:
    """Give the command for each of nvcc's passes. `nvcc -E` runs only one pass, so they are read from a dry run."""
    targets = [f"-gencode=arch=compute_{arch.removeprefix('sm_')},code={arch}" for arch in archs]
    command = ["nvcc", "--dryrun", "-std=c++17", *targets, "-c", "input.cu"]
    dry_run = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    passes: dict[str, list[str]] = {}
    # A dry run prints each step as `#$ NAME=VALUE` or `#$ COMMAND`. The preprocessing commands are those with `-E`.
    for line in dry_run.splitlines():
        if line.startswith("#$ PATH="):
            os.environ["PATH"] = line.partition("=")[2].strip()
        elif " -E " in line and '"input.cu"' in line:
            words = shlex.split(line.removeprefix("#$ "))
            name = nvcc_pass_name(words)
            while name in passes:  # sm_90 and sm_90a have the same `__CUDA_ARCH__`
                name += "'"
            passes[name] = words[: words.index("input.cu")]  # without the placeholder input and the output
    return passes


def nvcc_pass_name(words: list[str]) -> str:
    """Name a pass after its arch: `-D__CUDA_ARCH__=900` is sm_90. The pass without that macro is the host's."""
    for word in words:
        if word.startswith("-D__CUDA_ARCH__="):
            return "sm_" + word.partition("=")[2].removesuffix("0")
    return "host"


def hipcc_passes(archs: list[str]) -> dict[str, list[str]]:
    """Give the command for each of hipcc's passes."""
    hipcc = ["hipcc", "-std=c++17", "-x", "hip"]
    passes = {"host": [*hipcc, "--cuda-host-only", f"--offload-arch={archs[0]}"]}
    for arch in archs:
        passes[arch] = [*hipcc, "--cuda-device-only", f"--offload-arch={arch}"]
    return passes


PASSES_BY_COMPILER = {"nvcc": nvcc_passes, "hipcc": hipcc_passes}


def list_passes(request: dict[str, Any]) -> dict[str, list[str]]:
    """Give the command for each pass of the variant: the plain C++ compiler's, and those of its toolkit."""
    plain_command = [os.environ.get("CXX", "g++"), "-std=c++17", "-x", "c++"]
    passes = {PLAIN_PASS: plain_command}
    if request["compiler"]:
        toolkit = os.environ.get(request["home_variable"])
        if toolkit:
            plain_command.append(f"-I{toolkit}/include")
        passes.update(PASSES_BY_COMPILER[request["compiler"]](request["archs"]))
    if request["hipified"]:  # flags that imitate torch's CUDA-to-HIP renaming; every pass is repeated with them
        for name, command in list(passes.items()):
            passes[f"{name}, hipified"] = [*command, *request["hipified"]]
    return passes


def list_runs(request: dict[str, Any]) -> list[Run]:
    """List a run for each edited file in each pass that can compile that type of file."""
    if not request["files"]:
        return []
    # `-idirafter` puts the stubs last on the include path, so a stub is used only if the real header is missing.
    flags = [*PREPROCESS, *request["flags"], "-idirafter", STUBS_FOLDER]
    runs = []
    for name, command in list_passes(request).items():
        for path in request["files"]:
            if path.endswith((".cu", ".hip")) and name.startswith(PLAIN_PASS):
                continue
            if path.endswith(".hip") and request["compiler"] != "hipcc":
                continue
            runs.append(Run([path], name, [*command, *flags, f"./{path}"]))
    return runs


def prepare_recorded_runs(replay: dict[str, Any]) -> list[Run]:
    """Write the files that the build had generated, and list the recorded passes."""

    def here(text: str) -> str:
        return text.replace("{workspace}", str(WORKSPACE))

    for name, content in replay["generated"].items():
        path = Path(here(name))
        if path.is_relative_to(WORKSPACE):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode("latin-1").replace(b"{workspace}", bytes(WORKSPACE)))
    runs = []
    for run in replay["runs"]:
        folder = Path(here(run["folder"]))
        if folder.is_relative_to(WORKSPACE):
            folder.mkdir(parents=True, exist_ok=True)
        command = [*map(here, run["command"]), *PREPROCESS]
        runs.append(Run(run["paths"], run["name"], command, str(folder), is_recorded=True))
    return runs


def write_stubs(headers: list[str]) -> None:
    """Create an empty stub file for each header."""
    for header in headers:
        stub = Path(STUBS_FOLDER, header)
        stub.parent.mkdir(parents=True, exist_ok=True)
        if not stub.is_dir():
            stub.touch()


def preprocess(run: Run) -> Output:
    """Run one preprocessor. The digest ignores differences in whitespace."""
    process = subprocess.run(run.command, cwd=run.folder, capture_output=True, check=False)
    digest = hashlib.sha256(b" ".join(process.stdout.split())).hexdigest()
    if process.returncode == 0:
        return Output(digest, NO_ERROR)
    for line in process.stderr.decode(errors="replace").splitlines():
        if "error" in line:
            return Output(digest, line)
    return Output(digest, "it failed")


def main() -> None:
    request = json.loads((WORKSPACE / "request.json").read_bytes())
    write_stubs(request["stubs"])
    runs = [*prepare_recorded_runs(request["replay"]), *list_runs(request)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        before = list(pool.map(preprocess, runs))
        shutil.copytree(WORKSPACE / "new", ".", dirs_exist_ok=True)
        after = list(pool.map(preprocess, runs))

    report = []
    for run, old, new in zip(runs, before, after):  # noqa: B905 - an image's Python may be 3.9
        same = old.digest == new.digest and bool(old.error) == bool(new.error)
        outcome = {"name": run.pass_name, "command": run.command, "same": same, "error": old.error}
        for path in run.paths:
            report.append({"path": path, "is_recorded": run.is_recorded, **outcome})
    Path(os.environ["CROSSWARP_OUT"], "passes.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main()
