"""The `wrong` and lint findings in third-party code, by rule, and the time that `lint` takes beside `guards`.

    python benchmarks/lint.py FOLDER [--runs N] [--list]

FOLDER holds any of the trees below, unpacked under these names. Times are of whole processes, taken in turns.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from guards import measure

TORCH = "--support cuda>=11.8 --support rocm>=6.2 --hipify torch"
NVIDIA = "--support cuda>=12.0 --support rocm=none"
TREES = {
    "pytorch-1.13.1": "--support cuda>=12.0 --support rocm>=6.2 --hipify torch",
    "torch-2.7.1": TORCH,
    "torch-2.8.0": TORCH,
    "cutlass-4.2.0": NVIDIA,
    "cccl-13.3.5": NVIDIA,
    "cupy-13.6.0": "--support cuda>=11.2 --support rocm>=4.3 --hipify false",
    "sglang-1.0.1": "--support cuda>=12.4 --support rocm>=6.3 --support archs=sm_80+,gfx942,gfx950 --hipify false",
    "torchsort-0.1.10": TORCH,
    "torch-memory-saver-0.0.10": "--support cuda>=12.0 --support rocm>=6.2 --hipify false",
    "vllm-0.10.0": TORCH,
    "deepspeed-0.16.4": TORCH,
    "mamba-ssm-2.2.4": TORCH,
    "causal-conv1d-1.5.0": TORCH,
}


def findings(command: list[str], tree: Path) -> list[dict]:
    output = subprocess.run([*command, "--format", "json"], cwd=tree, stdout=subprocess.PIPE, check=False).stdout
    return [finding for finding in json.loads(output)["findings"] if finding["kind"] in ("wrong", "hazard")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--list", action="store_true", help="print each finding")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": scratch}
        for name, flags in TREES.items():
            if not (tree := options.folder / name).is_dir():
                print(f"{name}: not there")
                continue
            guards, lint = ([sys.executable, "-m", "crosswarp", word, *flags.split()] for word in ("guards", "lint"))
            shown = findings(lint, tree)
            left_out = len(findings([*lint, "--all-files"], tree)) - len(shown)
            shown += findings(guards, tree)
            print(f"{name}: {dict(Counter(finding['rule'] for finding in shown))}; {left_out} more with --all-files")
            for finding in shown if options.list else ():
                print("    {path}:{line}: {message}".format(**finding))
            if name == "pytorch-1.13.1":
                turns = [[measure(command, tree)[:2] for command in (guards, lint)] for _ in range(options.runs)]
                for index, label in enumerate(("wall", "CPU")):
                    first, second = (statistics.median(turn[side][index] for turn in turns) for side in (0, 1))
                    print(f"    {label}: guards {first:.2f} s, lint {second:.2f} s, {second / first:.2f}x")


if __name__ == "__main__":
    main()
