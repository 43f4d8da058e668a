"""Installs conda-forge packages into a prefix. The prefix runtime and the Dockerfiles both run this."""

import argparse
import asyncio
import os
from pathlib import Path

import rattler


async def install(prefix: Path, specs: list[str], cache: Path) -> None:
    channel = os.environ.get("CROSSWARP_CONDA_CHANNEL") or "conda-forge"
    # Without the machine's driver, so that a GPU has no say in which packages are chosen.
    virtual = [package for package in rattler.VirtualPackage.detect() if "__cuda" not in str(package.into_generic())]
    gateway = rattler.Gateway(cache_dir=cache / "index")
    records = await rattler.solve([channel], specs, gateway=gateway, virtual_packages=virtual)
    print(f"installing {len(records)} packages: {' '.join(specs)}", flush=True)
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)
    # Build systems look for include/ and lib64/ under CUDA_HOME, and conda keeps them under targets/.
    for target in prefix.glob("targets/*-linux"):
        home = prefix / "home"
        home.mkdir()
        links = {"bin": prefix / "bin", "nvvm": prefix / "nvvm", "targets": target.parent}
        links |= {"include": target / "include", "lib": target / "lib", "lib64": target / "lib"}
        for name, folder in links.items():
            (home / name).symlink_to(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("cache", type=Path)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("specs", nargs="+")
    arguments = parser.parse_args()
    try:
        asyncio.run(install(arguments.prefix, arguments.specs, arguments.cache))
    except Exception as error:  # rattler's errors share no other base class
        print(f"error: conda-forge: {error}", flush=True)
        os._exit(1)
    # Not a normal exit: rattler's threads can still call into Python while it shuts down, and abort it.
    os._exit(0)
