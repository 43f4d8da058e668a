"""The rule `misspelled-macro`: a directive tests a near miss of a version or arch macro, such as `__CUDA_ARCH`.

Nothing defines such a name, so it counts as 0 in every build.
"""

import re
from collections.abc import Iterator
from functools import cache
from os.path import commonprefix

from msgspec.structs import replace

from crosswarp.preprocessor import GFX, Branch, Project, macro_table
from crosswarp.rules.chains import branches_with_condition, guard_branches, tests_version
from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.definitions import may_be_defined
from crosswarp.rules.model import Problem, branch_problem

# A name that starts like CUDA, HIP, ROCM, TORCH or GFX, or like CUDA with two letters swapped. No other is looked at.
_CANDIDATE = re.compile(r"_*(?:CU|UC|CD|HI|RO|TOR|GFX)[A-Z0-9_]{2,20}", re.IGNORECASE)
# A name that differs this early is another product's macro, like ROCR_VERSION or CUB_VERSION.
_PRODUCT_LETTERS = 4


def check(file: CheckedFile) -> Iterator[Problem]:
    """Report the near misses in every chain, whether or not it also has a real version guard."""
    for branch in guard_branches(file):
        yield from _problems_in(file, branch)

    if not may_have_misspelling(file):
        return
    scope = file.scope
    for chain in scope.source.chains:
        if tests_version(scope, chain) or not scope.taken(chain.parent):
            continue
        for branch in branches_with_condition(chain):
            for problem in _problems_in(file, branch):
                # This chain is no version guard, so the guards inside it are still judged.
                yield replace(problem, about=None)


def may_have_misspelling(file: CheckedFile) -> bool:
    """Tell, without lexing a file, whether its directives hold one of the project's near misses."""
    if not file.is_c_family:
        return False
    directives = file.project.index.lines.get(file.path, b"")
    for word in file.project.once(_find_near_misses):
        if word.encode() in directives:
            return True
    return False


def _problems_in(file: CheckedFile, branch: Branch) -> Iterator[Problem]:
    for word, meant in file.project.once(_find_near_misses).items():
        if word in file.scope.tokens(branch):
            yield branch_problem(file, branch, f"nothing defines {word}, so it counts as 0 in every build", meant)


def _find_near_misses(project: Project) -> dict[str, str]:
    """Map each near miss that the project's directives test to the macro that was meant."""
    tested = [word.decode() for word in project.index.tested]
    near_misses = {}
    for word in sorted(filter(_CANDIDATE.fullmatch, tested)):
        if project.macros.get(word):
            continue
        meant = _meant_macro(word)
        if meant and not may_be_defined(project, word):
            near_misses[word] = meant
    return near_misses


def _meant_macro(word: str) -> str | None:
    """Find the macro that a word spells, apart from underscores, case and one slip of the finger."""
    letters = word.replace("_", "").upper()
    if letters.startswith("GFX"):
        if not word.startswith("_"):
            return None  # a bare GFX942 is likely the project's own switch
        # A chip's macro is in lower case, like `__gfx942__`, and a family's in upper case, like `__GFX9__`.
        for name in (f"__{letters.lower()}__", f"__{letters}__"):
            if re.fullmatch(GFX, name):
                return name
        return None

    for right_letters, name in _version_macros_by_letters().items():
        if _is_within_one_slip(letters, right_letters):
            return name
    return None


@cache
def _version_macros_by_letters() -> dict[str, str]:
    """Map each version macro's name without its underscores to the name itself."""
    return {name.replace("_", ""): name for name, row in macro_table()["macros"].items() if "follows" in row}


def _is_within_one_slip(word: str, right: str) -> bool:
    """Tell whether a word is right but for two swapped letters, or one that is added, dropped or changed."""
    if abs(len(word) - len(right)) > 1:
        return False
    agreeing = len(commonprefix([word, right]))  # noqa: RUF071  (these are not paths)
    # From here on, both start at the first letter that differs.
    word = word[agreeing:]
    right = right[agreeing:]
    if not word or not right:
        return True
    is_swapped = word[:2] == right[:2][::-1] and word[2:] == right[2:]
    if is_swapped:
        return True
    if agreeing < _PRODUCT_LETTERS:
        return False
    is_added = word[1:] == right
    is_dropped = word == right[1:]
    is_changed = word[1:] == right[1:]
    return is_added or is_dropped or is_changed
