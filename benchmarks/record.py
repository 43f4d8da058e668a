"""Measures build records: whether they equal an independent trace, and what making them costs.

    python benchmarks/record.py agreement [BUILD...]
    python benchmarks/record.py cost [--rounds N] [BUILD...]

`agreement` compares the trace of record_trace.py with three records: a cold build's, one made from cached objects, and
one from the cache of steps. It exits 1 if any differs, or if a doctored record goes unreported.

`cost` times the build step with `record: true` and `record: false` in turn, each time with an empty object cache.

Both need a container engine. The third-party sources are downloaded and left as they are: torchsort from PyPI, and
gpu-burn and stdgpu from Debian, with apt-get and dpkg-source. torchsort's image takes 8 GB.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from record_agreement import agrees
from record_builds import BUILDS, Build

LONG_BUILDS = ["torchsort", "pgemm-many-archs"]
COMPARED_BUILDS = [name for name in BUILDS if name != "pgemm-many-archs"]


def build_seconds(build: Build, root: Path, *, is_recorded: bool) -> float:
    with tempfile.TemporaryDirectory() as cache:
        result = build.run(root, Path(cache), {"record": is_recorded})
        has_record = Path(cache, "export/measured/record.json").exists()
    if has_record != is_recorded:
        sys.exit(f"with record: {is_recorded}, having a record was {has_record}: {result}")
    return result["seconds"]


def print_cost(build: Build, root: Path, rounds: int) -> None:
    seconds: dict[bool, list[float]] = {True: [], False: []}
    order = [True, False]
    for number in range(1, rounds + 1):
        for is_recorded in order:
            seconds[is_recorded].append(build_seconds(build, root, is_recorded=is_recorded))
        order.reverse()  # so that neither always goes first
        print(f"  round {number}: {seconds[True][-1]:.1f} s recorded, {seconds[False][-1]:.1f} s not", flush=True)

    recorded = statistics.median(seconds[True])
    plain = statistics.median(seconds[False])
    print(f"  medians: {recorded:.1f} s recorded, {plain:.1f} s not; ratio {recorded / plain:.3f}")
    if plain < 60:
        print("  this build takes less than a minute here, so the target of 10% doesn't apply to it")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=["agreement", "cost"])
    parser.add_argument("builds", nargs="*", metavar="BUILD", help=f"any of {', '.join(BUILDS)}")
    parser.add_argument("--rounds", type=int, default=3, help="for cost: how often to build each way")
    arguments = parser.parse_intermixed_args()
    for name in arguments.builds:
        if name not in BUILDS:
            parser.error(f"there is no build named {name}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    default_builds = {"agreement": COMPARED_BUILDS, "cost": LONG_BUILDS}[arguments.mode]
    differing = []
    for name in arguments.builds or default_builds:
        print(name, flush=True)
        build = BUILDS[name]
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder, "project")
            build.unpack(root)
            if arguments.mode == "cost":
                print_cost(build, root, arguments.rounds)
            elif not agrees(build, root, Path(folder, "cache")):
                differing.append(name)
    if differing:
        sys.exit(f"no agreement on {', '.join(differing)}")


if __name__ == "__main__":
    main()
