"""Reads a file for the places where it uses a name from a toolkit or from torch.

    namespace cg = cooperative_groups;
    cg::this_cluster();                  `cooperative_groups::this_cluster`, with no arguments
    cudaDeviceProp p; p.clockRate;       `cudaDeviceProp::clockRate`

Without a compiler, a word can't always be resolved. A word that might be something else is no use.
"""

import re
from collections.abc import Iterator, Sequence, Set
from functools import cached_property
from typing import NamedTuple

from crosswarp.catalog.names import Name, NameKind
from crosswarp.preprocessor import Code, Project
from crosswarp.rules.availability.mentions import declares, word_matches

_LOOK_BACK = 200  # how many characters before a word are searched for its scopes
# The scopes in front of a word, as in `cub::BlockScan<int, 4>::`. In `return ::cub::`, the first word is no scope.
_SCOPES = re.compile(r"(?>\b\w++(?! +::\w)\s*+(?:<(?>[^<>;]|<[^<>;]*+>)*+>\s*+)?::\s*+(?:template\s*+)?)++$")
_TEMPLATE_ARGUMENTS = re.compile(r"<(?>[^<>;]|<(?>[^<>;]|<[^<>;]*+>)*+>)*+>")
_MEMBER_ACCESS = re.compile(r"(?:(?<![\w.>])(?P<object>\w++)\s*+)?(?:\.|->)\s*+$")
# What stands before and after a variable's name in its declaration, as in `const cudaDeviceProp& p,`.
_TYPE_BEFORE = re.compile(r"(?<![\w:])([\w:]++)(?:\s+const)?(?:\s++|\s*+[*&]++\s*+)$")
_AFTER_VARIABLE = re.compile(r"\s*[;=,)({\[]")
_LONGEST_VARIABLE = 80  # the longest name of a variable, or of its type, that is read
_ALIAS = re.compile(r"namespace\s+(\w+)\s*=\s*(?:::)?([\w:]+)\s*;")
_USING_NAMESPACE = re.compile(r"using\s+namespace\s+(?:::)?([\w:]+)\s*;")
_TYPE_ALIAS = re.compile(r"using\s+(\w+)\s*=\s*(?:typename\s+)?(?:::)?([\w:]+)")
_RENAMING_MACRO = re.compile(rb"define[ \t]++(\w++)[ \t]++((?:cu|CU|hip)\w++)\s*$", re.MULTILINE)
# Aliases that are so usual that they are trusted when a header, which is not read for them, must have made them.
_USUAL_ALIASES = {"cg": "cooperative_groups"}
# A global name that can only be a toolkit's or torch's. Others, such as `min` or `half`, may come from any library.
_HAS_VENDOR_PREFIX = re.compile(
    r"cu[A-Zdb]|CU|PFN_cu|hip|HIP|__|make_|aoti_torch_|(?:AT|C10|TORCH|THRUST|CCCL|STABLE_TORCH)_"
    r"|(?:tex|surf)[123]D|[a-z]++[234]_\d"  # tex2D, double4_16a
)
_GLOBAL_TEMPLATES = ("texture", "surface")
# A field such as `clockRate`, which no other type is likely to have beside the one that the file names.
_DISTINCTIVE_MEMBER = re.compile(r"[a-z]{3,}[A-Z]\w{2,}")
_CALL = re.compile(rf"\s*(?:{_TEMPLATE_ARGUMENTS.pattern}\s*)?\(")


class Use(NamedTuple):
    offset: int
    name: Name
    is_looked_up_late: bool
    """Whether, in a template, the compiler looks for the name only once the template is used."""
    is_guess: bool = False
    """Whether it may be any declaration of its last word, since neither a scope nor a type shows which is meant."""


class Uses:
    """Resolves the words of one file."""

    def __init__(self, project: Project, code: Code) -> None:
        self._project = project
        self._code = code
        self._text = code.text
        self._types: dict[str, set[str]] = {}

    def of_word(self, word: str, names: Sequence[Name]) -> Iterator[Use]:
        """Yield the uses of those names, which all end in `word`."""
        for match in word_matches(self._text, word):
            directive = self._code.directive_at(match.start())
            if directive and directive.keyword != "define":
                continue  # as in `#ifdef NAME`, which needs no declaration
            before = self._text[max(match.start() - _LOOK_BACK, 0) : match.start()].rstrip()
            before = before.removesuffix("template").rstrip()  # as in `x.template get<0>()`
            if before.endswith((".", "->")):
                yield from self._members(match, before, names)
                continue
            if before.endswith("::") and _SCOPES.search(before) and not _is_global(self._text, match.start()):
                found = self._qualified(before, word, names)
                is_late = False
            elif not before.endswith("#") and not declares(self._code, match):
                found = self._unqualified(word, names, is_template=self._text.startswith("<", match.end()))
                is_late = word.startswith(("__", "make_")) and bool(_CALL.match(self._text, match.end()))
            else:
                continue
            for name in found:
                yield Use(match.start(), name, is_late, is_guess=not before.endswith("::"))

    def argument_count(self, end_of_name: int) -> int | None:
        """Count the arguments of the call after a name. None if there is no call, or if the count is in doubt."""
        call = _CALL.match(self._text, end_of_name)
        closing = call and self._code.closing(call.end() - 1)
        if not call or not closing:
            return None
        inside = self._text[call.end() : closing]
        if "#" in inside or "..." in inside or "__VA_ARGS__" in inside:
            return None
        if not inside.strip():
            # Literals are blanked out, so only the source tells `f()` from `f("a")`.
            return None if self._code.source.text[call.end() : closing].strip() else 0

        count = 0
        open_templates = 0
        for argument in self._code.arguments(call.end() - 1):
            if argument.isidentifier() and self._may_be_several(argument):
                return None
            if not open_templates:
                count += 1
            # The commas of `Pair<int, float>()` separate no arguments. With spaces, `<` and `>` are operators.
            open_templates += len(re.findall(r"\w<(?![<=])", argument))
            open_templates -= min(open_templates, argument.replace("->", "").count(">"))
        return None if open_templates else count

    def _may_be_several(self, argument: str) -> bool:
        """Tell whether an argument is a macro of the project's that has a comma, and so may stand for several."""
        index = self._project.index
        return index.is_defined(argument) and bool(index.search(rb"define\s+%s\b[^\n]*[,\\]" % argument.encode()))

    def _qualified(self, before: str, word: str, names: Sequence[Name]) -> list[Name]:
        scopes = _SCOPES.search(before)
        assert scopes
        first, *rest = re.findall(r"\w+", _TEMPLATE_ARGUMENTS.sub("", scopes[0]).replace("template", ""))
        spelled = "::".join([self._aliases.get(first, first), *rest, word])
        candidates = {spelled, *(f"{namespace}::{spelled}" for namespace in self._used_namespaces)}
        # An unscoped enumerator may be written with its type, as in `cudaError::cudaErrorStubLibrary`.
        if _HAS_VENDOR_PREFIX.match(first) and _HAS_VENDOR_PREFIX.match(word):
            candidates.add(word)
        return [name for name in names if name.name in candidates]

    def _unqualified(self, word: str, names: Sequence[Name], *, is_template: bool) -> list[Name]:
        candidates = set()
        if _HAS_VENDOR_PREFIX.match(word) or (is_template and word in _GLOBAL_TEMPLATES):
            candidates.add(word)
        # A plain lower-case word is too likely to be a variable, or to come from another namespace.
        if not word.islower() or "_" in word:
            candidates.update(f"{namespace}::{word}" for namespace in self._used_namespaces)
        return [name for name in names if name.name in candidates and name.kind is not NameKind.MEMBER]

    def _members(self, word: re.Match[str], before: str, names: Sequence[Name]) -> Iterator[Use]:
        access = _MEMBER_ACCESS.search(before[-_LONGEST_VARIABLE:])
        variable = access["object"] if access else None
        for name in names:
            if name.kind is not NameKind.MEMBER:
                continue
            owner = name.name.rpartition("::")[0]
            declared_types = self._types_of(variable) if variable else set()
            if declared_types:
                renamed = self._project.cached(renaming_macros)
                is_meant = all(each == owner or owner in renamed.get(each, ()) for each in declared_types)
            else:
                is_meant = bool(_DISTINCTIVE_MEMBER.fullmatch(word[0])) and self._may_have_object_of(owner)
            if is_meant:
                yield Use(word.start(), name, is_looked_up_late=True, is_guess=not declared_types)

    def _types_of(self, variable: str) -> set[str]:
        """Collect the types with which the file declares a variable. With `auto`, the type is unknown."""
        if variable not in self._types:
            types = set()
            for match in word_matches(self._text, variable):
                start = match.start()
                if _AFTER_VARIABLE.match(self._text, match.end()):
                    declared = _TYPE_BEFORE.search(self._text, max(start - _LONGEST_VARIABLE, 0), start)
                    if declared and declared[1] not in ("auto", "return", "else", "case"):
                        types.add(self._aliases.get(declared[1], declared[1]).removeprefix("::"))
            self._types[variable] = types
        return self._types[variable]

    def _may_have_object_of(self, owner: str) -> bool:
        outermost = _holder(owner.partition("::")[0])
        # torch hands out a cudaDeviceProp, which callers keep in an `auto`.
        return outermost in self._text or (outermost == "cudaDeviceProp" and "DeviceProperties" in self._text)

    @cached_property
    def _aliases(self) -> dict[str, str]:
        aliases = dict(_USUAL_ALIASES)
        aliases.update(_TYPE_ALIAS.findall(self._text))
        aliases.update(_ALIAS.findall(self._text))
        return aliases

    @cached_property
    def _used_namespaces(self) -> list[str]:
        return _USING_NAMESPACE.findall(self._text)


def _holder(owner: str) -> str:
    """Give the type that code names to reach a type's fields: cudaLaunchAttribute holds a cudaLaunchAttributeValue."""
    return owner.removesuffix("Value")


def _is_global(text: str, offset: int) -> bool:
    """Tell whether the word at an offset has a leading `::`, as in `return ::cudaFree(p)`."""
    return text.endswith(" ::", 0, offset)


def renaming_macros(project: Project) -> dict[str, set[str]]:
    """Map each macro such as `#define gpuDeviceProp cudaDeviceProp` to the vendors' names that it may stand for."""
    renamed: dict[str, set[str]] = {}
    for macro, name in _RENAMING_MACRO.findall(project.index.all_lines):
        renamed.setdefault(macro.decode(), set()).add(name.decode())
    return renamed


def global_words(words: Set[bytes]) -> set[bytes]:
    """Pick the words that may be a use in a file that names no namespace or struct of any product."""
    text = b" ".join(words).decode()
    found = re.findall(rf"\b(?:{_HAS_VENDOR_PREFIX.pattern})\w*", text)
    return {word.encode() for word in [*found, *_GLOBAL_TEMPLATES]} & words


def needed_word(name: Name) -> bytes:
    """Give the rarest word, besides its last, that `may_be_used` demands for a name. Empty if there is none."""
    scopes = name.name.encode().split(b"::")[:-1]
    if not scopes or scopes[0] in (b"cooperative_groups", b"cudaDeviceProp") or scopes[0].endswith(b"Value"):
        return b""
    return scopes[0] if scopes[0] != b"cuda" else scopes[-1]


def may_be_used(name: Name, data: bytes, words: set[bytes]) -> bool:
    """Tell from a file's bytes and words, which have a name's last word, whether it also names the scopes."""
    *scopes, word = name.name.encode().split(b"::")
    if not scopes:
        return True
    if name.kind is NameKind.MEMBER and len(scopes) == 1 and _DISTINCTIVE_MEMBER.fullmatch(word.decode()):
        if scopes[0] == b"cudaDeviceProp" and b"DeviceProperties" in data:
            return True
        return scopes[0] in words or _holder(scopes[0].decode()).encode() in words
    if scopes[0] == b"cooperative_groups" and b"cg" in words:
        scopes = scopes[1:]
    if not words.issuperset(scopes):
        return False
    # These words are everywhere, as in `at::cuda::` beside `std::`, so they count only together.
    return scopes[:1] != [b"cuda"] or b"::".join([*scopes, word][:2]) in data
