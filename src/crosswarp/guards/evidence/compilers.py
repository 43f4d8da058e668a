"""Raises doubts about which compiler gets a file: a plain C++ one, NVRTC, clang, or nvcc for HIP.

Guards are judged for nvcc and hipcc, and other compilers define other macros. If kernel.cu tests `__CUDACC_RTC__`, for
example, it is probably written for NVRTC, NVIDIA's run-time compiler. So kernel.cu and the headers that it includes get
a doubt under which `CUDA_VERSION` may be undefined.
"""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import msgspec

from crosswarp.guards.evidence.clang import clang_offsets
from crosswarp.guards.evidence.copies import copy_signs
from crosswarp.guards.evidence.other_language import language_signs
from crosswarp.guards.evidence.run_time import RunTimeSources
from crosswarp.guards.evidence.statements import ANY_FILE, DEVICE_SUFFIXES, LanguageSign, match_offsets, statement_at
from crosswarp.preprocessor import ALWAYS, Doubt, Project, Site, Special
from crosswarp.sources import files
from crosswarp.sources.build_scripts import Script, name_matches
from crosswarp.words import shown


class _OtherCompiler(msgspec.Struct, frozen=True, kw_only=True):
    """A compiler of GPU code that defines other macros than nvcc and hipcc do."""

    name: str
    lacks: tuple[str, ...]
    """Macros that may be undefined under it, though nvcc, hipcc, their headers or the build would define them."""
    adds: tuple[str, ...] = ()
    """Macros that it may define outside their usual backend, such as `HIP_VERSION` in a CUDA build."""
    directive_patterns: tuple[bytes, ...]
    """Regexes for directives that show that a file is written for this compiler."""
    find_in_script: Callable[[Script], list[int]] | None = None
    """Lists the offsets at which a build script chooses it."""


_HIP_VERSIONS = ("HIP_VERSION", "HIP_VERSION_MAJOR", "HIP_VERSION_MINOR")
_RUN_TIME = _OtherCompiler(
    name="NVRTC or hipRTC",
    lacks=(
        *("CUDA_VERSION", "CUDART_VERSION", "__NVCC__"),
        *_HIP_VERSIONS,
        *("ROCM_VERSION", "TORCH_HIP_VERSION", "USE_ROCM", "ROCM_VERSION_MAJOR", "ROCM_VERSION_MINOR"),
        *("TORCH_VERSION_MAJOR", "TORCH_VERSION_MINOR"),
    ),
    directive_patterns=(rb"CC_RTC__\b",),  # __CUDACC_RTC__ or __HIPCC_RTC__
)
CLANG_LACKS = ("__CUDACC_VER_MAJOR__", "__CUDACC_VER_MINOR__", "__NVCC__", "__CUDA_ARCH_LIST__")
_CLANG = _OtherCompiler(
    name="clang's CUDA mode",
    lacks=CLANG_LACKS,
    # Only clang defines `__CUDA__`. The other pattern is for `defined(__clang__) && defined(__CUDA_ARCH__)`.
    directive_patterns=(rb"__CUDA__\b", rb"__clang__\)? *&& *defined[ (]*__CUDA(?:CC|_ARCH)__"),
    find_in_script=clang_offsets,
)
_HIP_WITHOUT_AMD_SETTINGS = (
    re.compile(
        r"HIP_PLATFORM(?:_NV(?:IDIA|CC)|\b.{0,20}\b(?:nvidia|nvcc)\b)"
    ),  # -D__HIP_PLATFORM_NVCC__, HIP_PLATFORM=nvidia
    re.compile(r"hip_cpu_rt"),  # the CMake package of HIP-CPU, which runs HIP code without a GPU
)
_HIP_WITHOUT_AMD = _OtherCompiler(
    name="HIP on NVIDIA or a CPU",
    lacks=(*_HIP_VERSIONS, "__HIP__", "__HIP_DEVICE_COMPILE__", "__HIP_PLATFORM_AMD__"),
    adds=(*_HIP_VERSIONS, "__HIPCC__", "__HIP_DEVICE_COMPILE__"),
    directive_patterns=(rb"__HIP_(?:PLATFORM_NV(?:IDIA|CC)|CPU_RT)__\b",),
    find_in_script=partial(match_offsets, _HIP_WITHOUT_AMD_SETTINGS),
)


class _FilesForCompiler:
    """Files that are meant for one compiler, which then also gets the headers that they include."""

    def __init__(self, project: Project, compiler: _OtherCompiler, signs: dict[str, str]) -> None:
        """`signs` maps a path to its evidence, such as "see Makefile:3". The key `ANY_FILE` stands for all files."""
        self._includes = project.includes
        self._compiler = compiler
        self._signs = signs

    def reason(self, path: str) -> str | None:
        """Say why the compiler may get a file, if it may."""
        name = self._compiler.name
        sign = self._signs.get(path) or self._signs.get(ANY_FILE)
        if sign:
            return f"the file may be compiled with {name} ({sign})"
        # Sets of files are bitsets. One quick test shows whether any source includes the file, before we ask which.
        bit = self._includes.bits([path])
        if self._reachable_files & bit:
            for source, sign in self._signs.items():
                if self._includes.reach([source]) & bit:
                    return f"{shown(source)} includes the file, and is for {name} ({sign})"
        return None

    @cached_property
    def _reachable_files(self) -> int:
        """The bitset of the files that have a sign, and of all that they include."""
        return self._includes.reach(self._signs)


class CompilerEvidence:
    """Knows which other compilers may get each file. Each kind of sign is looked for when it is first needed."""

    def __init__(self, project: Project, scripts: list[Script]) -> None:
        self._project = project
        self._scripts = scripts
        self._run_time = RunTimeSources(project, scripts)
        self._named_by_python = _FilesForCompiler(project, _RUN_TIME, self._run_time.signs_if_wrapped)
        self._files_by_compiler: dict[_OtherCompiler, _FilesForCompiler] = {}
        for compiler in (_RUN_TIME, _CLANG, _HIP_WITHOUT_AMD):
            self._files_by_compiler[compiler] = _FilesForCompiler(project, compiler, self._signs_of(compiler))

    def doubts(self, path: str) -> Iterator[Doubt]:
        """Yield at most one doubt for each compiler that may get this file."""
        if path.endswith(DEVICE_SUFFIXES):
            reason = self._why_another_language(path)
            if reason:
                yield Doubt(reason, any_compiler=True)
        for compiler, its_files in self._files_by_compiler.items():
            reason = its_files.reason(path)
            if compiler is _RUN_TIME and not reason:
                reason = self._why_given_to_wrapper(path)
            if reason:
                yield self._doubt(compiler, reason)

    def _why_another_language(self, path: str) -> str | None:
        """Say why a `.cu` or `.hip` file may be compiled as another language, if it may."""
        for sign in self._language_signs:
            if name_matches(path, sign.globs):
                return sign.reason
        link = self._renaming_links.get(path)
        if link:
            return f"{shown(link)} is a link to the file, so another compiler may get it"
        return None

    def _why_given_to_wrapper(self, path: str) -> str | None:
        """Say why a file may reach NVRTC indirectly: one Python file names it, and another calls the compiler."""
        reason = self._named_by_python.reason(path)
        if reason and self._run_time.python_compiles:
            return reason
        return None

    def _doubt(self, compiler: _OtherCompiler, reason: str) -> Doubt:
        """Describe what is different under a compiler."""
        macros = self._project.macros
        lacks = list(compiler.lacks)
        if compiler is _RUN_TIME:
            # The build's flags don't reach it, and nor do the headers of libraries.
            library_versions = {name for name in macros.version_names if not macros[name].backend}
            lacks += sorted(macros.listed | library_versions)
        # A `Site` is a `#define` or `#undef`. These stand for the compiler itself, so they have no path or line.
        sites = [(name, Site("", 0, ALWAYS, Special.UNDEFINED)) for name in lacks]
        sites += [(name, Site("", 0, ALWAYS, Special.UNKNOWN)) for name in compiler.adds]
        if compiler is _HIP_WITHOUT_AMD:
            # HIP's headers then wrap CUDA or a CPU library, so including one no longer shows a ROCm build.
            hip_headers = frozenset(macros["HIP_VERSION"].headers)
            return Doubt(reason, sites=tuple(sites), any_compiler=True, stand_ins=hip_headers)
        return Doubt(reason, sites=tuple(sites))

    @cached_property
    def _language_signs(self) -> list[LanguageSign]:
        signs: list[LanguageSign] = []
        for script in self._scripts:
            signs += language_signs(script, self._scripts)
            signs += copy_signs(script)
        return signs

    @cached_property
    def _renaming_links(self) -> dict[str, str]:
        """Map each file to a symlink that gives it another suffix, such as `a.cu` to `a.cpp`, if it has one."""
        root = self._project.root
        links: dict[str, str] = {}
        for link in self._project.hidden.links:
            target = os.path.relpath(os.path.realpath(root / link), root)
            if link.endswith(files.C_FAMILY) and posixpath.splitext(link)[1] != posixpath.splitext(target)[1]:
                links.setdefault(target, link)
        return links

    def _signs_of(self, compiler: _OtherCompiler) -> dict[str, str]:
        """Find the files that are meant for a compiler, each with the first sign of that."""
        signs: dict[str, str] = {}
        for pattern in compiler.directive_patterns:
            for path, macro in self._project.index.search(pattern):
                signs.setdefault(path, f"{shown(path)} tests {macro}")
        if compiler is _RUN_TIME:
            return self._run_time.signs | signs  # for a file in both, the sign from its own directives wins
        if compiler.find_in_script:
            for script in self._scripts:
                for offset in compiler.find_in_script(script):
                    for path in self._paths_matching(statement_at(script, offset).affected_files()):
                        signs.setdefault(path, f"see {script.place(offset)}")
        return signs

    def _paths_matching(self, globs: list[str]) -> list[str]:
        if ANY_FILE in globs:
            return [ANY_FILE]
        return [path for path in self._project.index.lines if name_matches(path, globs)]
