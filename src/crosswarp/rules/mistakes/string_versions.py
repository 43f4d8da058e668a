"""The rule `string-version`: Python or CMake orders versions as strings.

`torch.version.cuda >= "11.8"` is true for CUDA 9.2, because "9" sorts after "1". The readers detect such comparisons,
and attach the corrected test to the formula's leaf. This rule only reports them.
"""

from collections.abc import Iterator

from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.model import Problem, condition_problem
from crosswarp.rules.readers import conditions_in


def check(file: CheckedFile) -> Iterator[Problem]:
    """Report each comparison that orders versions as strings, once for each condition."""
    for condition in conditions_in(file):
        suggestions = {leaf.text: leaf.string_order_fix for leaf in condition.formula.leaves() if leaf.string_order_fix}
        for text, suggestion in suggestions.items():
            message = f'`{text}` compares versions as strings, and as strings "9" is above "10"'
            yield condition_problem(condition, message, suggestion)
