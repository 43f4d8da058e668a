"""Hold `crosswarp audit` against cuobjdump and clang-offload-bundler: the images that each sees, and the time it takes.

    python benchmarks/audit.py WHEEL_OR_LIBRARY... [--cuobjdump COMMAND] [--bundler COMMAND]

Exits 1 on any disagreement. Images are counted by (kind, arch), such as ("elf", "sm_80") or ("gfx", "gfx942").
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
from itertools import pairwise
from pathlib import Path

from crosswarp.audit.libraries import read_libraries
from crosswarp.backends.device_code import Format

AUDIT = [sys.executable, "-m", "crosswarp", "audit"]
# The other tools' words for our formats.
KINDS = {Format.SASS: "elf", Format.PTX: "ptx", Format.GFX: "gfx"}
# The heading that cuobjdump prints for each image. It captures the kind and the arch.
CUOBJDUMP_HEADING = re.compile(r"^Fatbin (elf|ptx) code:\n=+\narch = (\w+)", re.MULTILINE)
COMPRESSED_BUNDLE = b"CCOB"
PLAIN_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
PAGE_BYTES = 4096
# A library above this size is also timed alone, beside cuobjdump.
LARGE_BYTES = 100e6


def output(command, *arguments):
    return subprocess.run([*shlex.split(command), *arguments], capture_output=True, text=True, check=False).stdout


def cuda_images(library, cuobjdump):
    """Count the images that cuobjdump sees. Its headings are read, since -lelf leaves out some `a` and `f` suffixes."""
    return Counter(CUOBJDUMP_HEADING.findall(output(cuobjdump, "-all", library)))


def rocm_images(library, bundler, scratch):
    """Count the images that the bundler sees. It reads only one bundle at a time."""
    section = scratch / "section"
    output("objcopy", "-O", "binary", "--only-section=.hip_fatbin", library, section)
    bundle_file = scratch / "bundle"
    images = Counter()
    for bundle in split_bundles(section.read_bytes()):
        bundle_file.write_bytes(bundle)
        listing = output(bundler, "--list", "--type=o", f"--input={bundle_file}")
        for target in re.findall(r"-(gfx\S+)", listing):
            images["gfx", target] += 1
    return images


def split_bundles(section):
    """Cut a section at each page that starts a bundle."""
    starts = []
    for offset in range(0, len(section), PAGE_BYTES):
        if section.startswith((COMPRESSED_BUNDLE, PLAIN_BUNDLE), offset):
            starts.append(offset)
    for start, end in pairwise([*starts, len(section)]):
        bundle = section[start:end]
        if bundle.startswith(COMPRESSED_BUNDLE):  # the bundler refuses padding after one of these
            bundle = bundle[: compressed_size(bundle)]
        yield bundle


def compressed_size(bundle):
    """Read a compressed bundle's size, which follows its magic, version and method. Version 3 made it wider."""
    version = bundle[4]
    width = 8 if version == 3 else 4
    return int.from_bytes(bundle[8 : 8 + width], "little")


def our_images(library):
    """Count the images that the audit sees."""
    images = Counter()
    for unit in library.units:
        for image in unit.images:
            if image.format in KINDS:
                images[KINDS[image.format], image.arch] += 1
    return images


def measure(*command):
    """Give a command's time and peak memory. A small parent starts it, since a child's peak includes its parent's."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"
    )
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-S", "-c", script, *command], text=True)
    return f"{time.perf_counter() - start:.2f} s, {peak.strip()} MB"


def unpacked(library, scratch):
    """Give a library's path on disk, after taking it out of its wheel if it is in one."""
    if not library.wheel:
        return Path(library.name)
    with zipfile.ZipFile(library.wheel) as wheel:
        return Path(wheel.extract(library.name, scratch))


def compare(file, options, scratch):
    """Print how the tools compare on one file, and return the number of libraries on which they differ."""
    libraries = read_libraries(file)
    paths = []
    agreed = 0
    mistakes = 0
    for library in libraries:
        path = unpacked(library, scratch)
        paths.append(path)
        ours = our_images(library)
        theirs = cuda_images(path, options.cuobjdump) + rocm_images(path, options.bundler, scratch)
        agreed += (ours & theirs).total()
        if ours != theirs:
            mistakes += 1
            print(f"DIFFERS {library.path}: only ours {dict(ours - theirs)}, only theirs {dict(theirs - ours)}")
    print(f"{file.name}: {len(libraries) - mistakes} of {len(libraries)} libraries agree, on {agreed} images")
    print(f"  audit: {measure(*AUDIT, file)}")

    largest = max(paths, key=lambda path: path.stat().st_size, default=file)
    size = largest.stat().st_size
    if size > LARGE_BYTES:
        peer = measure(*shlex.split(options.cuobjdump), "-all", "-lelf", "-lptx", largest)
        print(f"  {largest.name}, {size / 1e6:.0f} MB: {measure(*AUDIT, largest)}; cuobjdump {peer}")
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
    if mistakes:
        sys.exit(1)


if __name__ == "__main__":
    main()
