"""The rule `string-version`: Python or CMake orders versions as strings, so that "2.10" comes before "2.9"."""

from collections.abc import Iterator

from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.model import Problem, condition_problem
from crosswarp.rules.readers import conditions_in


def check(file: CheckedFile) -> Iterator[Problem]:
    """Report the string comparisons of versions. The language's reader marks each with a rewrite, `as_versions`."""
    for condition in conditions_in(file):
        suggestions = {leaf.text: leaf.as_versions for leaf in condition.formula.leaves() if leaf.as_versions}
        for text, suggestion in suggestions.items():
            message = f'`{text}` compares versions as strings, and as strings "9" is above "10"'
            yield condition_problem(condition, message, suggestion)
