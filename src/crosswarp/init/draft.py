"""Writes a survey out as matrix.yaml."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from crosswarp.backends import CPU, CUDA, ROCM
from crosswarp.backends.archs import ArchRange
from crosswarp.errors import UsageError
from crosswarp.init import cmake, steps
from crosswarp.init.rows import Rows, choose_rows
from crosswarp.init.survey import Survey
from crosswarp.matrix.model import Hipify, Matrix, Support, Variant
from crosswarp.matrix.overrides import override
from crosswarp.runtimes.recipe import DEFAULT_PYTHON, torch_range
from crosswarp.versions import ANY, Range
from crosswarp.words import shown

PACKAGED_CUDA_11 = (11, 8)
_ARCHS = {CUDA: ("sm_75+",), ROCM: ("gfx90a", "gfx942", "gfx1100")}
_MACROS = {CUDA: ("USE_CUDA",), ROCM: ("USE_ROCM", "USE_HIP")}


def draft(survey: Survey, support: Sequence[str] = ()) -> tuple[str, Rows]:
    matrix = override(_guess(survey), support=support)
    if not (matrix.support.toolkit(CUDA) or matrix.support.toolkit(ROCM)):
        raise UsageError(
            f"found no CUDA or HIP sources that a build in {survey.root / survey.folder} compiles; "
            "run this at the top of the project, or say what it supports, as in --support 'cuda>=12.0'"
        )
    rows = choose_rows(matrix, survey.fixed_archs, torch=survey.with_torch)
    if not (rows.ready or rows.need_image):
        raise UsageError("no known toolkit fits that support, the build's archs and its torch; widen --support")
    blocks = [_scanning(matrix), _support(rows.support), _steps(survey, rows), _variants(survey, rows)]
    return "\n\n".join("\n".join(block) for block in blocks) + "\n", rows


def _guess(survey: Survey) -> Matrix:
    backends = survey.backends
    floor = max(PACKAGED_CUDA_11, cmake.oldest_cuda(survey.cmake) or PACKAGED_CUDA_11)
    named = sorted((arch for arch in survey.fixed_archs), key=lambda arch: arch.number)
    archs: list[ArchRange] = []
    for backend in backends:
        usual = list(map(ArchRange.parse, _ARCHS[backend]))
        more = (arch for arch in named if arch.backend is backend and not any(arch in item for item in usual))
        archs += [*map(ArchRange, more), *usual]
    requires = (*steps.build_requires(survey), *(survey.package.dependencies if survey.package else ()))
    toolkits = {backend: Range.parse(backend.usual_support) for backend in backends}
    if CUDA in backends:
        toolkits[CUDA] = Range.parse(f">={floor[0]}.{floor[1]}")
    if "CppExtension" in survey.scripts or (len(backends) == 1 and "=OFF" in cmake.arguments(survey.cmake, CPU)):
        toolkits[CPU] = ANY
    support = Support(
        toolkits=toolkits,
        archs=tuple(archs),
        torch=torch_range(requires) or ANY,
    )
    # Under torch, USE_CUDA may be defined for ROCm too.
    defines = {
        backend: tuple(name for name in _MACROS[backend] if _is_passed(survey, name))
        for backend in (backends if len(backends) > 1 and survey.hipify is Hipify.NO else ())
    }
    return replace(
        survey.project.matrix,
        support=support,
        hipify=survey.hipify,
        defines={backend: names for backend, names in defines.items() if names},
    )


def _is_passed(survey: Survey, macro: str) -> bool:
    """As a flag, as a pair of `define_macros`, or through CMake; not as a variable that the build reads."""
    forms = rf"-D{macro}\b|(?<!\w)\(\s*[\"']{macro}[\"']\s*,|_definitions\s*\([^)]{{0,500}}?\b{macro}\b"
    passed = re.search(forms, survey.build_text)
    return bool(passed) and macro in survey.source_text


def _text(value: object) -> str:
    text = shown(str(value))
    plain = re.fullmatch(r"[A-Za-z0-9_][\w./+-]*", text, re.ASCII) and text.lower() != "null"
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())


def _list(values: Iterable[object]) -> str:
    return f"[{', '.join(map(_text, values))}]"


def _scanning(matrix: Matrix) -> Iterator[str]:
    if matrix.sources != (".",):
        yield f"sources: {_list(matrix.sources)}"
    if matrix.exclude:
        yield f"exclude: {_list(matrix.exclude)}  # their guards are someone else's"
    setting = "# hipify: torch or false" if matrix.hipify is Hipify.UNKNOWN else f"hipify: {matrix.hipify}"
    yield f"{setting}  # whether ROCm builds pass through torch's hipify"
    if matrix.defines:
        pairs = ", ".join(f"{backend}: {_list(names)}" for backend, names in matrix.defines.items())
        yield f"defines: {{{pairs}}}  # always defined on that backend, and never on another"


def _support(support: Support) -> Iterator[str]:
    yield "# What users may build with. Check this guess: `crosswarp guards --fix` removes the code for all else."
    yield "support:"
    yield from (
        f"  {key}: {_text(value)}"
        for key, value in (("cuda", support.toolkit(CUDA)), ("rocm", support.toolkit(ROCM)))
        if value
    )
    if support.toolkit(CPU):
        yield "  cpu: true"
    if support.archs:
        yield f"  archs: {_list(support.archs)}"
    if support.torch != ANY:
        yield f"  torch: {_text(support.torch)}"
    if support.macros:
        yield f"  macros: {{{', '.join(f'{name}: {_text(value)}' for name, value in support.macros.items())}}}"


def _steps(survey: Survey, rows: Rows) -> Iterator[str]:
    commands = steps.build_commands(survey, rocm=bool(rows.support.toolkit(ROCM)))
    imports, tests = steps.import_command(survey), steps.tests_folder(survey)
    requires = {
        "cuda": survey.libraries(CUDA) if rows.support.toolkit(CUDA) else [],
        "build": steps.build_requires(survey),
        "checks": list(survey.package.dependencies if survey.package else ()),
    }
    if any(requires.values()):
        yield "requires:"
        yield from (f"  {key}: {_list(names)}" for key, names in requires.items() if names)
    if not commands:
        yield "# Give the command that builds the project, and leaves its libraries in $CROSSWARP_OUT:"
        yield '# build: make && cp *.so "$CROSSWARP_OUT"'
    else:
        yield "build:"
        if len(commands) == 1 and re.fullmatch(r'[\w ./$"-]+', commands[0], re.ASCII):
            yield f"  run: {commands[0]}"
        elif all(map(str.isprintable, commands)):
            yield from ("  run: |", *(f"    {line}" for line in commands))
        else:
            yield "  run: " + _text("\n".join(commands))
        if inputs := steps.build_inputs(survey):
            yield "  # All that the build sees, and so all that makes it run again."
            yield f"  inputs: {_list(inputs)}"
        if survey.from_git:
            yield "  git: true  # the build asks git about its version or submodules"
    if not survey.has_kernels:
        yield 'libraries: {"*": []}  # no kernels were found, so the audit expects no device code'
    if imports or tests:
        yield "checks:  # each runs with what the build left, and with its wheels installed"
    if imports:
        yield f"  import: {{run: {_quoted(imports)}, inputs: []}}"
    if tests:
        run = _quoted(f"pytest {shlex.quote(tests)}")
        yield f"  # tests: {{run: {run}, inputs: {_list([tests])}, requires: [pytest], gpu: true}}"


def _quoted(command: str) -> str:
    return f"'{command}'" if command.isprintable() and "'" not in command else _text(command)


def _variants(survey: Survey, rows: Rows) -> Iterator[str]:
    yield "variants:  # the fewest that compile every live branch, on two toolkits at least"
    yield from (f"  - {_row(survey, variant)}" for variant in rows.ready)
    if rows.need_image:
        yield "  # Some branches need these too. Their toolkits come only in the vendor's images, which are large."
    for variant in rows.need_image:
        yield f"  # - {_row(survey, variant, f'image: {_text(variant.backend.example_image(variant.version))}', 'tiers: [nightly]')}"


def _row(survey: Survey, variant: Variant, *more: str) -> str:
    fields = [f"{variant.backend}: {variant.version or 'true'}"]
    if variant.torch:
        fields.append(f"torch: {variant.torch}")
    if variant.archs:
        fields.append(f"archs: {_list(variant.archs)}")
    elif steps.import_command(survey):
        fields.append("checks: []")  # it names the GPU's modules too
    if python := _python(survey):
        fields.append(f"python: {python}")
    if variant.backend is ROCM and not more and (libraries := survey.libraries(ROCM)):
        fields.append(f"requires: {{system: {_list(libraries)}}}")
    if arguments := cmake.arguments(survey.cmake, variant.backend):
        fields.append(f"env: {{CMAKE_ARGS: {_text(arguments)}}}")
    return f"{{{', '.join([*fields, *more])}}}"


def _python(survey: Survey) -> str | None:
    """Only where the project refuses the default."""
    try:
        allowed = SpecifierSet(survey.package.python if survey.package else "")
    except InvalidSpecifier:
        return None
    fitting = (
        version for version in (DEFAULT_PYTHON, "3.11", "3.13", "3.10", "3.14", "3.9") if f"{version}.9" in allowed
    )
    return None if (found := next(fitting, None)) == DEFAULT_PYTHON else found
