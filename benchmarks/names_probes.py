"""Asks real compilers whether a release accepts each of many uses, in one translation unit for each release.

Every probe is tagged with `#line`, so an error says which one it belongs to. The facts hold no signatures, so a use is
written in every form that might suit it, and is accepted if any form compiles.
"""

import re
import subprocess
import tempfile
from collections import defaultdict
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from ci.facts import names_libclang, names_sources, toolkits
from crosswarp.catalog import names
from crosswarp.catalog.names import Name, NameKind, Product
from crosswarp.versions import Version

PRELUDE = "struct AnyArgument { template <class T> operator T&() const; };\nextern AnyArgument any_argument;\n"
MOST_ARGUMENTS = 32
TEMPLATE_ARGUMENTS = ("", "<int>", "<int, 128>", "<int, int>", "<int*>", "<int, 128, 4>", "<32>")
_DIAGNOSTIC = re.compile(r"^(\S+?)[:(]\d+[:)\d]*: (?:fatal |catastrophic )?error", re.MULTILINE)
_WRONG_COUNT = re.compile(
    r"too (many|few) arguments|passed \d+ arguments|requires \d+ arguments|candidate expects"
    r"|number of (function )?param|requires (at least |at most )?(\d+|single) argument|allows at most"
)
_CANDIDATE = re.compile(r"note: candidate(:| function| template)|note #\d+-D")
_GCC_TEMPLATE = re.compile(r"note: candidate: .template")
_AMBIGUOUS = re.compile(r"ambiguous|more than one instance|deleted function")


class Use(NamedTuple):
    name: Name
    argument_count: int | None
    """Set if this is a call, which is accepted or refused for its number of arguments."""
    accepted_by: Version
    refused_by: Version


class Answer(Enum):
    ACCEPTED = "accepted"
    COUNT_FITS = "an overload takes that many arguments, but of other types"
    REFUSED = "refused"
    NO_MATCH = "refused, and the compiler doesn't say why"
    UNWRITABLE = "no way was found to name its class"
    LOST = "the compiler never got there"


class Probe(NamedTuple):
    text: str
    scope: str | None = None
    """The class that it names. Unless that is a complete type, the probe shows nothing."""


def batches(uses: list[Use]) -> list[list[Use]]:
    """Split one release's uses into those that can share a translation unit."""
    groups = defaultdict(list)
    for use in uses:
        # nvcc stops at a preprocessor's error, and cuBLAS's two APIs exclude each other.
        is_macro_call = use.name.kind is NameKind.MACRO and use.argument_count is not None
        groups[is_macro_call and use.name.product is Product.CUDA, use.name.header == "cublas.h"].append(use)
    return list(groups.values())


def ask(product: Product, release: Version, uses: list[Use], *, second_try: bool = False) -> list[Answer]:
    """Compile all the uses with one release. The second try is for an older arch, and without HIP's opt-in macros."""
    source = names_sources.source(product, str(release))
    parts = [f"#include <{header}>\n" for header in _includes(product, source, uses)]
    parts.append(PRELUDE)
    probes = [_probes(use) for use in uses]
    for use_number, forms in enumerate(probes):
        for form_number, probe in enumerate(forms):
            tag = f"use_{use_number}_{form_number}"
            if probe.scope:
                parts.append(f'#line 1 "{tag}_scope"\nstatic_assert(sizeof({probe.scope}) > 0, "");\n')
            parts.append(f'#line 1 "{tag}"\nnamespace {tag} {{\n{probe.text}\n}}\n')
            # This always fails, which shows that an earlier error didn't make the compiler skip the probe.
            parts.append(f'#line 1 "{tag}_end"\nstatic_assert(sizeof(char) == 0, "");\n')

    errors = _errors(_command(product, release, source, second_try=second_try), "".join(parts))
    answers = []
    for use_number, (use, forms) in enumerate(zip(uses, probes, strict=True)):
        found = [_answer(use, f"use_{use_number}_{number}", errors) for number in range(len(forms))]
        answers.append(min(found, key=list(Answer).index))
    return answers


def _answer(use: Use, tag: str, errors: dict[str, str]) -> Answer:
    if f"{tag}_end" not in errors and tag not in errors:
        return Answer.LOST
    if f"{tag}_scope" in errors:
        return Answer.UNWRITABLE
    if tag not in errors:
        return Answer.ACCEPTED
    if use.argument_count is None:
        return Answer.REFUSED

    message = errors[tag]
    wrong_counts = len([line for line in message.splitlines() if _WRONG_COUNT.search(line)])
    if _AMBIGUOUS.search(message):
        return Answer.COUNT_FITS
    if len(_CANDIDATE.findall(message)) > wrong_counts:
        # g++ deduces a template's arguments before it counts them, so its notes on a template settle nothing.
        return Answer.NO_MATCH if _GCC_TEMPLATE.search(message) else Answer.COUNT_FITS
    return Answer.REFUSED if wrong_counts else Answer.NO_MATCH


def _probes(use: Use) -> list[Probe]:
    name = use.name.name
    scope, _, word = name.rpartition("::")
    if use.name.kind is NameKind.HEADER:
        return [Probe(_fails_unless(f"__has_include(<{name}>)"))]
    if use.name.kind is NameKind.NAMESPACE:
        return [Probe(f"namespace alias = ::{name};")]

    classes = class_spellings(use.name.product, scope)
    if use.argument_count is not None:
        arguments = ", ".join(["any_argument"] * use.argument_count)
        if use.name.kind is NameKind.MACRO:
            # Only the preprocessor counts a macro's arguments, so what it expands to is made a string.
            quoting = "#define TEXT_OF(...) #__VA_ARGS__\n#define EXPANDED(...) TEXT_OF(__VA_ARGS__)\n"
            return [Probe(f"{quoting}const char* text = EXPANDED({name}({arguments}));")]
        if not classes:
            return [Probe(f"using result = decltype({name}({arguments}));")]
        return [Probe(f"auto call({one}& it) -> decltype(it.{word}({arguments}));", one) for one in classes]

    if not classes:
        probes = [Probe(f"using ::{name};")]
        if not scope:
            probes.append(Probe(_fails_unless(f"defined({name})")))
        return probes
    probes = []
    for one in classes:
        probes.append(Probe(f"using base = {one}; struct derived : base {{ using base::{word}; }};", one))
        probes.append(Probe(f"using type = decltype({one}::{word});", one))
        probes.append(Probe(f"using type = decltype(&{one}::{word});", one))
        probes.append(Probe(f"using type = {one}::{word};", one))
    # An overloaded method of a final class can only be named in a call.
    for count in accepted_counts(use)[:2]:
        probes += _probes(use._replace(argument_count=count))
    return probes


def accepted_counts(use: Use) -> list[int]:
    return [count for count in range(MOST_ARGUMENTS) if use.name.takes(use.accepted_by, count)]


def class_spellings(product: Product, scope: str) -> list[str]:
    """Give the ways that a scope might be written as a type, or none if it is a namespace."""
    kinds = [name.kind for name in names.find(scope) if name.product is product]
    if not kinds or kinds[0] is NameKind.NAMESPACE:
        return []
    outer, _, word = scope.rpartition("::")
    outer_spellings = class_spellings(product, outer)
    if kinds[0] is NameKind.MEMBER:  # a field whose struct has no name
        return [f"decltype({one}::{word})" for one in outer_spellings]
    spellings = [f"::{scope}{arguments}" for arguments in TEMPLATE_ARGUMENTS]
    return spellings + [f"{one}::{word}" for one in outer_spellings[1:]]


def _fails_unless(condition: str) -> str:
    return f'#if !{condition}\nstatic_assert(sizeof(char) == 0, "");\n#endif'


def _includes(product: Product, source: names_sources.Source, uses: list[Use]) -> list[str]:
    """Include every public header, so that a name which merely moved is still found."""
    includes = source.passes[0].includes
    if product is Product.TORCH:
        return [header for header in includes if not header.endswith(".cuh")]
    if not any(use.name.name.startswith(("cub::", "thrust::")) or "/" in (use.name.header or "") for use in uses):
        includes = [header for header in includes if not header.startswith(("cub/", "thrust/"))]  # slow to parse
    if any(use.name.header == "cublas.h" for use in uses):
        return [header for header in includes if header not in ("cublas_v2.h", "cublasXt.h")] + ["cublas.h"]
    return includes


def _command(product: Product, release: Version, source: names_sources.Source, *, second_try: bool) -> list[str]:
    folders = source.folders + source.other_folders
    if product is Product.CUDA:
        arch = "sm_100" if release >= (12, 8) else "sm_90"
        if second_try:
            arch = "sm_75" if release.major >= 13 else "sm_70"
        flags = ["-x", "cu", "-std=c++17", "-ptx", f"-arch={arch}", "-rdc=true", "--extended-lambda", "-w"]
        flags += ["-Xcudafe", "--error_limit=100000", *names_sources.CUDA_OPT_INS]
        # The toolkit's own headers, and those of the libraries that it was installed without.
        flags += [f"-I{folder}" for folder in folders if re.search("cublas|profiler", folder.name)]
        return [*toolkits.nvcc(str(release)), *flags]
    if product is Product.ROCM:
        arch = "gfx1100" if second_try else "gfx950"
        flags = [*names_sources.AS_HIPCC, "--cuda-device-only", f"--offload-arch={arch}", "-fsyntax-only", "-w"]
        flags += ["-ferror-limit=0", "-fno-spell-checking"]
        if not second_try:
            flags += names_sources.ROCM_OPT_INS
        return [str(toolkits.clang(names_libclang.MAJOR)), *flags, *names_libclang.include_flags(flags, folders)]
    flags = ["-x", "c++", names_sources.torch_standard(str(release)), "-fsyntax-only", "-w", "-DUSE_CUDA"]
    return [str(toolkits.host_compiler()), *flags, *(f"-I{folder}" for folder in folders)]


def _errors(command: list[str], text: str) -> dict[str, str]:
    """Compile a source, and give the errors in each tag with their notes."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "uses").write_text(text)
        done = subprocess.run([*command, "uses"], cwd=folder, capture_output=True, text=True, check=False)
    log = done.stderr
    errors: dict[str, str] = defaultdict(str)
    starts = list(_DIAGNOSTIC.finditer(log))
    ends = [start.start() for start in starts[1:]] + [len(log)]
    for start, end in zip(starts, ends, strict=False):
        errors[start[1]] += log[start.start() : end]
    return dict(errors)
