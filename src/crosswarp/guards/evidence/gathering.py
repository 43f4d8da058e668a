"""Gathers all the doubts about a file."""

import posixpath
import re
from fnmatch import fnmatchcase

from crosswarp.guards.evidence.build_macros import set_by_scripts
from crosswarp.guards.evidence.compilers import CompilerEvidence
from crosswarp.guards.evidence.statements import is_bracketed
from crosswarp.guards.evidence.unseen_headers import UnseenHeaders
from crosswarp.preprocessor.doubts import Doubt
from crosswarp.preprocessor.project import Project
from crosswarp.sources.build_scripts import Script, read_scripts

# An include of another script by a computed name: `include $(CONFIG)`, `-include *.mk`, `include(${FILE})`.
_COMPUTED_INCLUDE = re.compile(r"^[ \t]*(?:[-s]?include|source|\.)[ \t(\"].*[$*].*", re.MULTILINE)
_INCLUDED_SUFFIXES = (".mk", ".mak", ".make", ".cmake", ".sh", ".env")
# What a Python file needs in order to hold any sign. `-x` in a formula and `3-D` in prose are no flags.
_PYTHON_SIGNS = (
    re.compile(r"""-(?<![\w)]-)(?:[DU][ "',]*[A-Z_{%+]|x[\s="',]*c|-cuda-|-offload-|-(?:un)?define-)"""),
    re.compile(r"\.(?:cuh?|hip)\b"),
    re.compile(r"define(?:[_-]macros| [A-Z_{%])"),
    re.compile(r"-(?:include|imacros|language)\b"),
)


class BuildEvidence:
    """The signs, in one project, that files are built otherwise than the matrix says. Get it with `Project.once`."""

    def __init__(self, project: Project) -> None:
        scripts = _read_scripts(project)
        self._compilers = CompilerEvidence(project, scripts)
        self._headers = UnseenHeaders(project, scripts)
        self._settings = set_by_scripts(scripts, project.macros)
        self._doubts: dict[str, tuple[Doubt, ...]] = {}

    def doubts(self, path: str) -> tuple[Doubt, ...]:
        """List the doubts about a file."""
        if path not in self._doubts:
            self._doubts[path] = (*self._compilers.doubts(path), *self._headers.doubts(path), *self._settings)
        return self._doubts[path]


def _read_scripts(project: Project) -> list[Script]:
    """Read the project's build scripts, and the git-ignored or submodule's scripts that they may include."""
    # Only an editor reads compile_flags.txt, and it tells clangd to parse CUDA as clang would.
    paths = [path for path in project.paths if not path.endswith("compile_flags.txt")]
    scripts = read_scripts(paths, project.read_or_skip, project.hidden, project.matrix.path)
    # Some forty patterns go over each script, so dropping a few large test files saves much of the time.
    scripts = [script for script in scripts if _may_hold_signs(script)]
    included = _included_by_computed_name(project, scripts) - {script.path for script in scripts}
    return scripts + read_scripts(sorted(included), project.read_or_skip, project.hidden, None)


def _may_hold_signs(script: Script) -> bool:
    if not script.path.endswith(".py"):
        return True
    return any(sign.search(script.text) for sign in _PYTHON_SIGNS)


def _included_by_computed_name(project: Project, scripts: list[Script]) -> set[str]:
    """List the hidden scripts that an include with a variable or a wildcard may mean.

    They are those beside the including script, and those whose names it spells anywhere or matches with a wildcard.
    """
    hidden_names = [name for name in project.hidden.by_name if name.endswith(_INCLUDED_SUFFIXES)]
    if not hidden_names:
        return set()
    included = set()
    for script in scripts:
        if is_bracketed(script) or script.path.endswith((".yaml", ".yml")):  # there, `include` means something else
            continue
        includes = " ".join(_COMPUTED_INCLUDE.findall(script.text))
        if not includes:
            continue
        wildcards = re.findall(r"[\w.-]*\*[\w.-]*\.\w+", includes)
        for name in hidden_names:
            is_named = name in script.text or any(fnmatchcase(name, wildcard) for wildcard in wildcards)
            for path in project.hidden.by_name[name]:
                if is_named or posixpath.dirname(path) == posixpath.dirname(script.path):
                    included.add(path)
    return included
