"""Puts a wrapper in the place of a toolkit's compiler, in an image or a prefix of crosswarp's own.

usage: wrap_compiler.py PATH...

In a build, the wrapper calls the launcher of inside/building/, and so the object cache. Builds call these compilers by
their full paths, and find the rest of the toolkit from there, so a stand-in at any other path would mislead them.
A path that names no file is passed over.
"""

import os
import shlex
import sys
from pathlib import Path

# `exec -a` keeps the compiler's name, which it prints, and by which build tools recognise it.
_WRAPPER = """#!/bin/bash
if [ -n "$CROSSWARP_LAUNCHER" ]; then exec "$CROSSWARP_LAUNCHER" "$0" "$@"; fi
exec -a "$0" {real} "$@"
"""


def wrap(path: Path) -> None:
    compiler = path.resolve()
    real = compiler.with_name(f"{compiler.name}.real")  # in the same folder, since it finds its parts from there
    # A link under another name leads to a program that serves several purposes, such as ccache.
    if compiler.is_file() and compiler.name == path.name and not real.exists():
        wrapper = compiler.with_name(f"{compiler.name}.partial")
        wrapper.write_bytes(os.fsencode(_WRAPPER.format(real=shlex.quote(str(real)))))
        wrapper.chmod(0o755)
        os.link(compiler, real)  # not a rename, so that the compiler is never missing
        wrapper.replace(compiler)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        wrap(Path(argument))
