"""Audit released wheels that people import. Each `wrong` finding is a false alarm until it is confirmed.

    python benchmarks/released_wheels.py [NAME==VERSION...]

It downloads each wheel for CPython 3.11 on x86-64 Linux with pip, reads it and deletes it. No wheel is installed or
run. Each is audited with `--archs` set to the archs that all of its GPU libraries have machine code for.
Exits 1 on a `wrong` finding or a wheel that could not be had.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from crosswarp.audit.libraries import read_libraries
from crosswarp.audit.model import Library
from crosswarp.audit.rules import Expectation, failures, judge
from crosswarp.backends import Arch
from crosswarp.backends.device_code import Format

WHEELS = [
    "torchvision==0.21.0",
    "torchaudio==2.6.0",
    "xformers==0.0.29.post3",
    "torchtext==0.18.0",
    "torchcodec==1.0.0",
    "torchao==0.11.0",
    "bitsandbytes==0.45.5",
    "cupy-cuda12x==13.3.0",
    "spconv-cu120==2.3.6",
    "cumm-cu120==0.6.3",
    "torch-memory-saver==0.0.10",
    "fairseq2n==0.8.1",
    "torchrl==0.15.0",
    "fbgemm-gpu-cpu==1.9.0",
    "autoawq-kernels==0.0.9",
    "auto-gptq==0.7.1",
    "cuda-bindings==13.5.1",
    "ctranslate2==4.9.5",
    "nvidia-cudnn-frontend==1.35.1",
    "torchdata==0.7.1",
    "numpy==2.4.6",
    "pyarrow==27.0.0",
    "onnxruntime==1.32.0",
    "pillow==13.0.0",
]
PLATFORMS = ["manylinux2014_x86_64", "linux_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(5, 40))]


def download(requirement: str, folder: Path) -> Path | None:
    """Download one wheel into an empty folder. None if pip could not."""
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-cache-dir", "--only-binary=:all:"]
    command += ["--python-version=3.11", *(f"--platform={platform}" for platform in PLATFORMS)]
    done = subprocess.run([*command, "--dest", folder, requirement], capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"{requirement}: not downloaded: {done.stderr.strip().splitlines()[-1]}")
        return None
    return next(folder.glob("*.whl"))


def shipped_archs(libraries: list[Library]) -> tuple[Arch, ...]:
    """List the archs for which every library with device code has machine code."""
    held = []
    for library in libraries:
        if library.code:
            held.append({image.arch for image in library.images if image.format in (Format.SASS, Format.GFX)})
    if not held:
        return ()
    return tuple(Arch(name) for name in sorted(set.intersection(*held)))


def is_clean(wheel: Path) -> bool:
    """Audit a wheel, print what is wrong with it, and tell whether that is nothing."""
    libraries = read_libraries(wheel)
    archs = shipped_archs(libraries)
    wrong = failures(judge([wheel], libraries, Expectation(archs=archs), None))
    with_code = len([library for library in libraries if library.code])
    print(
        f"{wheel.name}: {len(libraries)} binaries, {with_code} with device code, {len(archs)} archs, {len(wrong)} wrong"
    )
    for finding in wrong:
        print(f"    {Path(finding.path).relative_to(wheel)}: [{finding.rule}] {finding.message}")
    return not wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wheels", nargs="*", default=WHEELS)
    wheels = parser.parse_args().wheels
    clean = 0
    for requirement in wheels:
        with tempfile.TemporaryDirectory() as folder:
            wheel = download(requirement, Path(folder))
            if wheel and is_clean(wheel):
                clean += 1
    print(f"{clean} of {len(wheels)} wheels have nothing wrong.")
    if clean < len(wheels):
        sys.exit(1)


if __name__ == "__main__":
    main()
