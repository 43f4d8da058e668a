"""Installs conda-forge packages into a prefix. The prefix runtime and the Dockerfiles both run this.

This file is part of every image's recipe, so any change to it rebuilds all images and prefixes.
"""

import argparse
import asyncio
import os
from pathlib import Path

import rattler


async def install(prefix: Path, specs: list[str], cache: Path) -> None:
    """Choose packages that meet the specs, such as `python=3.12`, and install them."""
    channel = os.environ.get("CROSSWARP_CONDA_CHANNEL") or "conda-forge"
    # Virtual packages describe the machine. Its driver is left out, so that a GPU has no say in what is chosen.
    machine = []
    for package in rattler.VirtualPackage.detect():
        if "__cuda" not in str(package.into_generic()):
            machine.append(package)

    gateway = rattler.Gateway(cache_dir=cache / "index")
    records = await rattler.solve([channel], specs, gateway=gateway, virtual_packages=machine)
    print(f"installing {len(records)} packages: {' '.join(specs)}", flush=True)
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)

    for target in prefix.glob("targets/*-linux"):  # only CUDA's packages make one
        make_cuda_home(prefix, target)


def make_cuda_home(prefix: Path, target: Path) -> None:
    """Make a folder of links to serve as CUDA_HOME. Builds look for include/ there, and conda has it in `target`."""
    links = {
        "bin": prefix / "bin",
        "nvvm": prefix / "nvvm",
        "targets": target.parent,
        "include": target / "include",
        "lib": target / "lib",
        "lib64": target / "lib",
    }
    home = prefix / "home"
    home.mkdir()
    for name, folder in links.items():
        (home / name).symlink_to(folder)


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("cache", type=Path)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("specs", nargs="+")
    arguments = parser.parse_args()
    try:
        asyncio.run(install(arguments.prefix, arguments.specs, arguments.cache))
    except Exception as error:  # rattler's errors share no other base class
        print(f"error: conda-forge: {error}", flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # Not a normal exit: rattler's threads can still call into Python while it shuts down, and abort it.
    os._exit(main())
