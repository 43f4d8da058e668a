"""Describes the first AMD GPU that this process can use, from the kernel driver's files in /sys.

usage: amd_device.py OUTPUT

The answer is written to OUTPUT, as JSON; it is `null` if there is no GPU. It needs only Python 3.9's standard library.
"""

from __future__ import annotations

import json
import os
import platform
import sys
from pathlib import Path


def can_use(device_file: Path) -> bool:
    """Tell whether this process may read and write a file in /dev."""
    return os.access(device_file, os.R_OK | os.W_OK)


def read_properties(node: Path) -> dict[str, str]:
    """Read a node's properties, which are lines such as `drm_render_minor 128`."""
    properties = {}
    for line in (node / "properties").read_text().splitlines():
        name, value = line.split()[:2]
        properties[name] = value
    return properties


def arch_name(target_version: int) -> str:
    """Turn the driver's number into an arch. 90010 is major 9, minor 00 and stepping 10, which makes gfx90a."""
    major, rest = divmod(target_version, 10000)
    minor, stepping = divmod(rest, 100)
    return f"gfx{major}{minor:x}{stepping:x}"


def driver_version(root: Path) -> str:
    """Give the driver's version. The kernel's built-in driver has no version, so use the kernel's for it."""
    version_file = root / "sys/module/amdgpu/version"
    version = ""
    if version_file.exists():
        version = version_file.read_text().partition("\n")[0]
    return version or platform.release()


def find_device(root: Path = Path("/")) -> dict[str, object] | None:
    """Give the fields of `Device` in runtimes/model.py, or None if there is no usable GPU."""
    if not can_use(root / "dev/kfd"):  # the compute driver's device file
        return None
    # The driver lists each CPU and GPU of the machine as a numbered node.
    nodes = root.glob("sys/class/kfd/kfd/topology/nodes/*")
    for node in sorted(nodes, key=lambda node: int(node.name)):
        try:
            properties = read_properties(node)
        except PermissionError:  # a GPU that this container was not given
            continue
        target_version = int(properties.get("gfx_target_version", 0))
        if target_version == 0:  # a CPU
            continue
        if can_use(root / f"dev/dri/renderD{properties['drm_render_minor']}"):
            arch = arch_name(target_version)
            device_id = int(properties["device_id"])
            return {"name": f"AMD {arch} ({device_id:#x})", "arch": arch, "driver": driver_version(root)}
    return None


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(find_device()))
