"""Tells whether a build may give a source file to only some of its toolkits or archs.

    if cuda_version >= (12, 3):
        sources.append("hopper.cu")

hopper.cu needs no guard of its own, so what it uses is at most a note. The scripts are searched as text and never run,
and every answer errs towards doubt. A build record, where there is one, settles the archs.
"""

import posixpath
import re
from functools import cached_property

from crosswarp.preprocessor import Project
from crosswarp.records.builds import RecordedBuilds
from crosswarp.sources.build_scripts import Script, as_script
from crosswarp.sources.named_archs import fixed_archs_in
from crosswarp.sources.script_names import BUILD_SYSTEMS, ScriptKind, script_kind

# A condition that may depend on the toolkit, torch or the archs.
_ABOUT_VERSIONS = re.compile(
    r"(?i)version|(?<![a-z])(?:ver(?:\b|_)|arch|sm_?\d)|major|capab|gfx|cuda_?\d|fp[48]|bf16|hopper|blackwell"
)
_ABOUT_BACKENDS = re.compile(r"(?i)(?<![a-z])hip|rocm|gpu_lang")
# A path that says which chips its code is for.
_NAMES_CHIP = re.compile(r"(?i)(?<![a-z])(?:sm_?\d\d|gfx\d|hopper|blackwell|ampere|turing|volta|[cr]dna\d?\b|mi\d00)")
# Flags for one file or one target among several.
_OWN_FLAGS = re.compile(r"set_(?:source_files|target)_properties|set_property|gencode_flags|target_compile_options")
_CONDITION = re.compile(r"(?i)\s*(?:(?P<opens>if(?:n?eq|n?def)?)|(?P<turns>elseif|elif|else)|(?P<closes>endif|fi))\b")


class SourceListing:
    """What a project's build scripts say about each source file. Get it with `Project.cached`."""

    def __init__(self, project: Project) -> None:
        self._project = project

    @cached_property
    def scripts(self) -> list[Script]:
        scripts = []
        for path in self._project.paths:
            kind = script_kind(path)
            if kind in BUILD_SYSTEMS or (kind is ScriptKind.HELPER and path.endswith((".py", ".sh"))):
                scripts.append(as_script(path, self._project.read_or_skip(path)))
        return scripts

    def is_chosen_by_version(self, path: str) -> bool:
        """Tell whether a script names a file, or a folder above it, under a test of a version or an arch."""
        *folders, name = path.split("/")
        if name in self._names_under_version_tests:
            return True
        return not self._names_under_version_tests.isdisjoint(folders)

    def may_define(self, name: str) -> bool:
        """Tell whether a script seems to give the compiler a macro of this name."""
        return any(f"{name}=" in script.text or f'("{name}",' in script.text for script in self.scripts)

    @cached_property
    def forces_headers(self) -> bool:
        """Whether some script may give a source a header that the source doesn't include."""
        signs = ("-include", "--pre-include", "precompile_headers")
        return any(sign in script.text for script in self.scripts for sign in signs)

    def may_have_own_archs(self, path: str) -> bool:
        """Tell whether a file may be compiled for other archs than those that the user asks for."""
        builds = self._project.cached(RecordedBuilds).by_variant.values()
        compiling = [build for build in builds if build.variant.archs and build.compiles_of(path)]
        if not compiling:
            return bool(_NAMES_CHIP.search(path)) or self._scripts_choose_archs
        for build in compiling:
            compiled = {one_pass.arch for each in build.compiles_of(path) for one_pass in each.passes}
            if any(arch.processor not in compiled for arch in build.variant.archs):
                return True
        return False

    @cached_property
    def differs_on_rocm(self) -> bool:
        """Whether some script seems to give ROCm other sources than CUDA."""
        for script in self.scripts:
            if _ABOUT_BACKENDS.search(script.text):
                lines = _lines_under_tests(script, _ABOUT_BACKENDS)
                if re.search(r"(?i)\.(?:cu|hip)\b|sources?\b|srcs?\b|add_subdirectory", "\n".join(lines)):
                    return True
        return False

    @cached_property
    def _scripts_choose_archs(self) -> bool:
        """Whether some script has archs of its own, and more than one set of flags to put them in."""
        for script in self.scripts:
            if not any(sign in script.text for sign in ("sm_", "compute_", "gfx", "_ARCHITECTURES")):
                continue  # far quicker than the patterns
            has_several_targets = script.text.count("CUDAExtension(") > 1 or _OWN_FLAGS.search(script.text.lower())
            if has_several_targets and fixed_archs_in(script.text):
                return True
        return False

    @cached_property
    def _names_under_version_tests(self) -> set[str]:
        """The names of the sources and folders that scripts mention under such a test."""
        names = set()
        for script in self.scripts:
            if "if" not in script.text and "IF" not in script.text:
                continue
            for line in _lines_under_tests(script, _ABOUT_VERSIONS):
                names.update(re.findall(r"[\w.+-]+\.(?:cu|hip|cpp|cxx|cc|c)\b", line))
                folders = re.findall(r"(?i)add_subdirectory\s*\(\s*([^\s)]+)", line)
                folders += re.findall(r"([\w.-]+)/\*", line)  # a glob
                names.update(posixpath.basename(folder.strip('"/')) for folder in folders)
        return names


def _lines_under_tests(script: Script, about: re.Pattern[str]) -> list[str]:
    """List the lines of a script that stand under an `if` whose condition matches `about`."""
    if script.path.endswith(".py"):
        return _indented_under_tests(script.text, about)
    found = []
    open_tests: list[bool] = []  # for each `if` that is still open, whether it matches
    for line in script.text.splitlines():
        keyword = _CONDITION.match(line)
        if not keyword:
            if any(open_tests):
                found.append(line)
        elif keyword["opens"]:
            open_tests.append(bool(about.search(line)))
        elif open_tests and keyword["turns"]:
            open_tests[-1] |= bool(about.search(line))
        elif open_tests:
            open_tests.pop()
    return found


def _indented_under_tests(text: str, about: re.Pattern[str]) -> list[str]:
    found = []
    test_indent = None  # of the outermost such test that is still open
    for line in text.splitlines():
        code = line.lstrip()
        if not code:
            continue
        indent = len(line) - len(code)
        goes_on = code.startswith(("elif", "else", ")"))
        if test_indent is not None and (indent > test_indent or (indent == test_indent and goes_on)):
            found.append(line)
            continue
        test_indent = None
        test = re.search(r"\b(?:el)?if\b.*", code)
        if test and about.search(test[0]):
            test_indent = indent
            found.append(line)  # as in `["a.cu"] if version > 12 else []`
    return found
