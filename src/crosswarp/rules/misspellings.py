"""A near miss of a version or arch macro. Nothing defines it, so it counts as 0 in every build."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

from crosswarp.findings import Finding
from crosswarp.preprocessor.project import Project
from crosswarp.preprocessor.scope import Scope
from crosswarp.preprocessor.source import Branch
from crosswarp.preprocessor.toolchain_macros import GFX, tables
from crosswarp.rules.formulas import Mistake
from crosswarp.rules.places import Place
from crosswarp.sources import files

_CANDIDATE = re.compile(r"_*(?:CU|UC|CD|HI|RO|TOR|GFX)[A-Z0-9_]{2,20}", re.IGNORECASE)


def _meant(word: str) -> str | None:
    """The macro that this is but for underscores and case, or one slip past its first word."""
    plain = word.replace("_", "").upper()
    if plain.startswith("GFX"):
        spellings = (f"__{plain.lower()}__", f"__{plain}__") if word.startswith("_") else ()
        return next((name for name in spellings if re.fullmatch(GFX, name)), None)
    return next(
        (name for bare, name in _names().items() if abs(len(bare) - len(plain)) < 2 and _is_slip(plain, bare)), None
    )


@cache
def _names() -> dict[str, str]:
    """The version macros, by their letters alone."""
    return {name.replace("_", ""): name for name, row in tables()["macros"].items() if "follows" in row}


def _is_slip(word: str, name: str) -> bool:
    at = next((at for at, pair in enumerate(zip(word, name, strict=False)) if pair[0] != pair[1]), None)
    if at is None:
        return True
    word, name = word[at:], name[at:]
    is_swap = word[:2] == name[1::-1] and word[2:] == name[2:]
    # ROCR_VERSION and CUB_VERSION are other products' macros.
    return is_swap or (at > 3 and (word[1:] in (name, name[1:]) or word == name[1:]))


def near_misses(scope: Scope, branch: Branch) -> Iterator[Mistake]:
    for word, name in _misspelled(scope.project).items():
        if word in scope.tokens(branch):
            yield Mistake("misspelled-macro", f"nothing defines {word}, so it counts as 0 in every build", name)


@lru_cache(maxsize=1)
def _misspelled(project: Project) -> dict[str, str]:
    words = sorted(filter(_CANDIDATE.fullmatch, map(bytes.decode, project.index.tested)))
    near = {word: name for word in words if not project.macros.get(word) and (name := _meant(word))}
    return {word: name for word, name in near.items() if not may_be_defined(project, word)}


@lru_cache(maxsize=256)
def may_be_defined(project: Project, name: str) -> bool:
    """By a `#define`, or by the build: any script that names it may pass it to the compiler."""
    word = re.compile(rb"(?:\b|(?<=-D))" + name.encode() + rb"\b")
    scripts = (path for path in project.paths if files.is_script(path))
    return project.index.is_defined(name) or any(word.search(project.read_or_skip(path)) for path in scripts)


def lone_near_misses(project: Project, path: str) -> Iterator[Finding]:
    """In the chains that have no version guard, and that `wrong.RULES` are therefore not asked about."""
    lines = project.index.lines.get(path) if path.endswith(files.C_FAMILY) else None
    if not (lines and any(word.encode() in lines for word in _misspelled(project))):
        return
    scope = project.scope(path)
    for chain in scope.source.chains:
        tests = [branch for branch in chain.branches if not branch.is_else]
        if not project.leads_to_version(token for branch in tests for token in scope.tokens(branch)):
            for branch in tests:
                place = Place(path, branch.directive.line, scope.source.quote(branch.directive))
                if scope.taken(chain.parent):
                    yield from place.wrong(near_misses(scope, branch))
