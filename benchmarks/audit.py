"""Hold `crosswarp audit` against cuobjdump and clang-offload-bundler: the images that each sees, and the time it takes.

    python benchmarks/audit.py WHEEL_OR_LIBRARY... [--cuobjdump COMMAND] [--bundler COMMAND]

Exits 1 on any disagreement.
"""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path

from crosswarp.audit.libraries import read_libraries
from crosswarp.backends.device_code import Format


def output(command, *arguments):
    return subprocess.run([*shlex.split(command), *arguments], capture_output=True, text=True, check=False).stdout


def cuda_images(library, cuobjdump):
    """From its headers, since -lelf leaves out some `a` and `f` suffixes."""
    headers = output(cuobjdump, "-all", library)
    return Counter(re.findall(r"^Fatbin (elf|ptx) code:\n=+\narch = (\w+)", headers, re.MULTILINE))


def rocm_images(library, bundler, scratch):
    """The bundler reads one bundle, so the section is cut at each page that starts one."""
    section, part = scratch / "section", scratch / "bundle"
    output("objcopy", "-O", "binary", "--only-section=.hip_fatbin", library, section)
    data = section.read_bytes()
    starts = [at for at in range(0, len(data), 4096) if data.startswith((b"CCOB", b"__CLANG_OFFLOAD_BUNDLE__"), at)]
    images = Counter()
    for start, end in zip(starts, [*starts[1:], len(data)], strict=False):
        if data.startswith(b"CCOB", start):  # it refuses padding after a compressed bundle
            width = 8 if data[start + 4] == 3 else 4
            size = int.from_bytes(data[start + 8 : start + 8 + width], "little")
        else:
            size = end - start
        part.write_bytes(data[start : start + size])
        listing = output(bundler, "--list", "--type=o", f"--input={part}")
        images.update(("gfx", target) for target in re.findall(r"-(gfx\S+)", listing))
    return images


def our_images(library):
    names = {Format.SASS: "elf", Format.PTX: "ptx", Format.GFX: "gfx"}
    images = (image for unit in library.units for image in unit.images)
    return Counter((names[image.format], image.arch) for image in images if image.format in names)


def measure(*command):
    """Seconds and peak megabytes. A small parent starts it, since a child's peak counts from its parent's size."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"
    )
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-S", "-c", script, *command], text=True)
    return f"{time.perf_counter() - start:.2f} s, {peak.strip()} MB"


def compare(file, options, scratch):
    agreed, libraries, largest = Counter(), read_libraries(file), file
    mistakes = 0
    for library in libraries:
        path = file
        if library.wheel:
            with zipfile.ZipFile(file) as wheel:
                path = Path(wheel.extract(library.name, scratch))
            largest = path if largest is file or path.stat().st_size > largest.stat().st_size else largest
        ours = our_images(library)
        theirs = cuda_images(path, options.cuobjdump) + rocm_images(path, options.bundler, scratch)
        agreed += ours & theirs
        if ours != theirs:
            mistakes += 1
            print(f"DIFFERS {library.path}: only ours {dict(ours - theirs)}, only theirs {dict(theirs - ours)}")
    print(f"{file.name}: {len(libraries) - mistakes} of {len(libraries)} libraries agree, on {agreed.total()} images")
    audit = [sys.executable, "-m", "crosswarp", "audit"]
    print(f"  audit: {measure(*audit, file)}")
    if largest.stat().st_size > 100e6:
        peer = measure(*shlex.split(options.cuobjdump), "-all", "-lelf", "-lptx", largest)
        print(f"  {largest.name}, {largest.stat().st_size / 1e6:.0f} MB: {measure(*audit, largest)}; cuobjdump {peer}")
    return mistakes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--cuobjdump", default="cuobjdump")
    parser.add_argument("--bundler", default="clang-offload-bundler")
    options = parser.parse_args()
    mistakes = 0
    for file in options.files:
        with tempfile.TemporaryDirectory() as scratch:
            mistakes += compare(file, options, Path(scratch))
    sys.exit(bool(mistakes))


if __name__ == "__main__":
    main()
