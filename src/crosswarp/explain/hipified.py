"""Maps a file and line in hipify's output back to the original source.

hipify makes a HIP copy of each CUDA file, and the compiler reports errors in the copy. The copy has another name, such
as `hip/k.hip` for `cuda/k.cu`, and its lines have moved.
"""

import re
from difflib import SequenceMatcher

# hipify adds an include of the HIP runtime to a file that has device code, unless it includes a runtime already.
# The lookbehind skips a qualified name such as `ns::__syncthreads`.
_DEVICE_CODE = re.compile(r"__global__|__shared__|<<<|(?<!::)\b__syncthreads\b")
_INCLUDES_RUNTIME = re.compile(r'#include [<"](?:hip/hip|cuda)_runtime(?:_api)?\.h[>"]')

_SEARCH_RADIUS = 40
"""How many lines above and below the expected line are searched."""
# A line's similarity is between 0 and 1. These adjustments make the nearer line win if several are similar.
_PENALTY_PER_LINE = 0.01
_BONUS_FOR_EXPECTED_LINE = 0.2


def original_line(source: str, line_in_copy: int, quoted: str | None) -> int:
    """Map a line number in the hipified copy to the line number in `source`.

    `quoted` is the text of the line in the copy, if the compiler printed it.
    """
    added_lines = 1  # hipify starts the copy with a comment that says it is generated
    if _DEVICE_CODE.search(source) and not _INCLUDES_RUNTIME.search(source):
        added_lines += 1  # the `#include` of the HIP runtime
    expected = max(line_in_copy - added_lines, 1)
    if quoted is None:
        return expected

    # hipify also joins the lines of each kernel launch, so look nearby for the line that is most like the quoted one.
    lines = source.split("\n")
    first = max(expected - _SEARCH_RADIUS, 1)
    last = min(expected + _SEARCH_RADIUS, len(lines))
    scores = {}
    for number in range(first, last + 1):
        score = _similarity(quoted, lines[number - 1]) - abs(number - expected) * _PENALTY_PER_LINE
        if number == expected:
            score += _BONUS_FOR_EXPECTED_LINE
        scores[number] = score
    return max(scores, key=lambda number: scores[number], default=expected)


def _similarity(quoted: str, source_line: str) -> float:
    translated = source_line.strip().replace("cuda", "hip")
    # Truncate the line, because comparing takes quadratic time, and a line twice as long can't match anyway.
    return SequenceMatcher(None, quoted, translated[: 2 * len(quoted)]).ratio()
