"""Traces a place in a file that torch's hipify wrote back to the source.

hipify makes a HIP copy of each CUDA file, and the compiler reports errors in the copy. The copy has another name, such
as `hip/k.hip` for `cuda/k.cu`, and its lines have moved.
"""

import posixpath
import re
from difflib import SequenceMatcher

# hipify adds an include of the HIP runtime to a file that has device code, unless it includes a runtime already.
_DEVICE_CODE = re.compile(r"__global__|__shared__|<<<|(?<!::)\b__syncthreads\b")
_INCLUDES_RUNTIME = re.compile(r'#include [<"](?:hip/hip|cuda)_runtime(?:_api)?\.h[>"]')

_MOST_DRIFT = 40
"""How many lines from the expected one are searched."""
# A line's likeness is between 0 and 1. These two make the nearer line win where several look alike.
_PENALTY_PER_LINE = 0.01
_BONUS_FOR_EXPECTED_LINE = 0.2


def hipified_names(path: str) -> set[str]:
    """List the paths that hipify may give to a file's copy."""
    all_renamed = path.replace("cuda", "hip").replace("CUDA", "HIP").replace("THC", "THH")
    # Folders above the one that hipify was pointed at keep their names.
    only_name_renamed = posixpath.join(posixpath.dirname(path), posixpath.basename(all_renamed))
    names = set()
    for renamed in (all_renamed, only_name_renamed):
        stem, extension = posixpath.splitext(renamed)
        names.add(f"{stem}.hip" if extension == ".cu" else renamed)
        names.add(f"{stem}_hip{extension}")  # hipify's way out where the name would otherwise stay the same
    return names


def original_line(source: str, line_in_copy: int, quoted: str | None) -> int:
    """Find the line of the source that became a line of the copy. `quoted` is its text, if the compiler printed it."""
    added_lines = 1  # the banner
    if _DEVICE_CODE.search(source) and not _INCLUDES_RUNTIME.search(source):
        added_lines += 1
    expected = max(line_in_copy - added_lines, 1)
    if quoted is None:
        return expected

    # hipify also joins the lines of each kernel launch, so look nearby for the line that is most like the quoted one.
    lines = source.split("\n")
    first = max(expected - _MOST_DRIFT, 1)
    last = min(expected + _MOST_DRIFT, len(lines))
    scores = {}
    for number in range(first, last + 1):
        score = _likeness(quoted, lines[number - 1]) - abs(number - expected) * _PENALTY_PER_LINE
        if number == expected:
            score += _BONUS_FOR_EXPECTED_LINE
        scores[number] = score
    return max(scores, key=lambda number: scores[number], default=expected)


def _likeness(quoted: str, source_line: str) -> float:
    translated = source_line.strip().replace("cuda", "hip")
    # Comparing takes quadratic time, and a line twice as long is no match anyway.
    return SequenceMatcher(None, quoted, translated[: 2 * len(quoted)]).ratio()
