"""Helpers for the rules about lanes: which archs have 64 lanes, and whether code is written for groups of 32.

A wave is AMD's warp, and a lane is one of its threads. RDNA archs (gfx10 and later) have 32 lanes, and older ones 64.
`where` is a set of ROCm configurations, as a bit mask.
"""

import re
from functools import lru_cache

from crosswarp.backends import ROCM
from crosswarp.preprocessor import Space, union
from crosswarp.rules.hazards.rocm_file import RocmFile

_FIRST_RDNA = 0x1000  # gfx10xx: an arch's number is its name, read as hexadecimal

NARROW_TYPE = r"(?:unsigned(?:\s+int)?|u?int(?:32_t)?)"
"""A regex for the 32-bit integer types, which are too narrow to hold one bit for each of 64 lanes."""

# An operator and its right side, as in `% 32`, `>> 5` or `& (WARP_SIZE - 1)`.
_OPERATION = re.compile(r"(?P<op>%|/|&|>>|<<|\*)\s*\(?\s*(?P<operand>\w+)(?P<less_one>\s*-\s*1\b)?")
# The (operator, operand) pairs that give the quotient or the remainder of a division by 32.
_DIVISIONS_BY_32 = (("%", "32"), ("/", "32"), ("&", "31"), ("&", "0x1f"), (">>", "5"))
_ABOUT_THREADS = re.compile(r"thread|tid|lane|warp|wave", re.IGNORECASE)
_ABOUT_LANES = re.compile(r"warp|wave|lane", re.IGNORECASE)
# `warpSize`, `C10_WARP_SIZE` or `kWavefrontSize`.
_WAVE_SIZE_NAME = re.compile(r"warp_?size|wave(?:front)?_?size", re.IGNORECASE)


def passes_with_64_lanes(space: Space) -> int:
    """Return the device passes of every gfx arch before RDNA."""
    # This maps each chip to the mask of its device passes. `first[0]` is its number, and `known` says that it is real.
    chips = space.archs[ROCM].steps
    return union(mask for chip, mask in chips.items() if chip.known and chip.first[0] < _FIRST_RDNA)


def passes_with_32_lanes(space: Space) -> int:
    """Return the device passes of the RDNA archs."""
    chips = space.archs[ROCM].steps
    return union(mask for chip, mask in chips.items() if chip.known and chip.first[0] >= _FIRST_RDNA)


def newest_arch(space: Space, where: int) -> str:
    """Name the newest gfx arch among these configurations."""
    names = [chip.name for chip, mask in space.archs[ROCM].steps.items() if chip.known and mask & where]
    return names[-1]


def is_wave_size(file: RocmFile, word: str, offset: int, where: int) -> bool:
    """Tell whether a word holds the real wave size, as `warpSize` does.

    Its name must say so, and its value must be 64 or unknown. So WARP_SIZE doesn't after `#define WARP_SIZE 32`.
    """
    if not _WAVE_SIZE_NAME.search(word):
        return False
    return file.constants.number(word, offset, where) in (None, 64)


@lru_cache(maxsize=8)  # it scans the whole file, and is called for each finding
def treats_wave_as_two_warps(file: RocmFile, where: int) -> bool:
    """Tell whether a file computes lane numbers by dividing by 32, and never by the real wave size.

    With `lane = threadIdx.x % 32`, each half of a wave acts as a warp of its own. Code for 32 lanes is then correct,
    and is not reported. One `threadIdx.x % warpSize` anywhere in the file shows that it uses whole waves after all.
    """
    divides_by_32 = False
    for operation, _ in file.matches(_OPERATION, where):
        op = operation["op"]
        operand = operation["operand"]
        offset = operation.start()
        if operand[0].isdigit():
            literal = operand.lower().rstrip("u")
            # Code divides by 32 for other reasons too, such as bit sets, so the statement must mention threads.
            if (op, literal) in _DIVISIONS_BY_32 and _follows_thread_name(file, offset):
                divides_by_32 = True
        elif _ABOUT_LANES.search(operand) and (op in ("%", "/") or operation["less_one"]):
            # A division by a name: `% WARP_SIZE`, `/ kLanes` or `& (WARP_SIZE - 1)`.
            if is_wave_size(file, operand, offset, where):
                return False
            if file.constants.number(operand, offset, where) == 32:
                divides_by_32 = True
    return divides_by_32


def _follows_thread_name(file: RocmFile, offset: int) -> bool:
    """Tell whether a word such as `threadIdx` or `lane` comes earlier in the same statement."""
    return bool(_ABOUT_THREADS.search(file.code.text, file.statement_start(offset), offset))
