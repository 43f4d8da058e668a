"""Makes the facts of which toolkits and archs take each PTX instruction, CUDA intrinsic and AMD builtin.

    python -m ci.facts.instructions [ptx] [intrinsics] [amd]

The compilers are those of toolkits.py. crosswarp/catalog/instructions.py reads the result, and describes its format.
"""

import sys

from ci.facts import instructions_amd, instructions_intrinsics, instructions_ptx
from crosswarp.catalog import instructions

_MAKERS = {
    "ptx": instructions_ptx.make_table,
    "intrinsics": instructions_intrinsics.make_table,
    "amd": instructions_amd.make_table,
}


def generate() -> None:
    """Write all three data files."""
    for kind in _MAKERS:
        _write(kind)


def _write(kind: str) -> None:
    instructions.data_path(kind).write_bytes(_MAKERS[kind]().encode())


if __name__ == "__main__":
    for named_kind in sys.argv[1:] or _MAKERS:
        _write(named_kind)
