"""Has the variants' real preprocessors confirm a fix, for `guards --verify`.

Each variant gets the edited files, the project's headers that they include, and inside/preprocess.py. That script
preprocesses each file before and after the edit, once for each pass of the variant's compilers.
"""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from crosswarp import verbose
from crosswarp.backends import facts
from crosswarp.errors import CrosswarpError, InfrastructureError, UnavailableError, UsageError
from crosswarp.guards.fix import Rewrite
from crosswarp.inside import SCRIPTS
from crosswarp.matrix.model import BUILD, Hipify, Step, Variant
from crosswarp.matrix.selection import select
from crosswarp.preprocessor import TORCH_HIP_VERSION, USE_ROCM, Project
from crosswarp.runtimes.base import Runtime
from crosswarp.runtimes.choice import choose
from crosswarp.runtimes.heartbeat import Heartbeat
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Job, RuntimeName
from crosswarp.runtimes.pool import open_runtimes
from crosswarp.runtimes.variables import variant_variables
from crosswarp.storage import temporary_folder


class _Request(msgspec.Struct, frozen=True, kw_only=True):
    """What inside/preprocess.py is asked to do."""

    compiler: str | None
    """The name of the toolkit's compiler, if the variant has one."""
    home_variable: str | None
    archs: list[str]
    files: list[str]
    flags: list[str]
    hipified: list[str]
    """If not empty, every pass is repeated with these flags too."""
    stubs: list[str]


class _Run(msgspec.Struct, frozen=True):
    """What inside/preprocess.py reports of one file in one pass."""

    path: str
    name: str
    """The name of the pass, such as `host` or `sm_90`."""
    command: list[str]
    same: bool
    error: str
    """Why the file didn't preprocess before the edit, if it didn't."""


class _Inputs(msgspec.Struct, frozen=True):
    """What the edited files include, as far as that can be told without the build."""

    paths: list[str]
    folders: list[str]
    """For the include path."""
    headers: list[str]
    """As they are spelled. Each gets an empty stand-in, for where the variant has no such header."""


def verify_rewrites(
    project: Project, rewrites: Mapping[str, Rewrite], patterns: Sequence[str], wanted: RuntimeName | None
) -> Iterator[str]:
    """Verify with each variant that the patterns select, and yield a line about it.

    Raises unless all agree, each variant preprocessed something, and each file was preprocessed somewhere.
    """
    if not project.matrix.variants:
        raise UsageError("--verify uses the compilers of matrix.yaml's `variants`, and there are none")
    variants = select(project.matrix, patterns)
    runtime_names = {variant.name: _choose_runtime(variant, wanted) for variant in variants}
    if not rewrites:
        return

    inputs = _find_inputs(project, list(rewrites))
    verified: set[str] = set()
    with open_runtimes() as runtimes:
        for variant in variants:
            request = _request(project, variant, list(rewrites), inputs)
            runs = _preprocess(runtimes[runtime_names[variant.name]], variant, request, project.root, rewrites, inputs)
            _require_same_output(variant, runs)
            _require_real_runs(variant, runs)
            verified.update(run.path for run in runs)
            yield _summary(variant, runs)

    for path in rewrites:
        if path not in verified:
            why = "no variant's compiler takes such a file"
            raise UnavailableError(f"{path} could not be verified, so nothing was changed: {why}")


def _choose_runtime(variant: Variant, wanted: RuntimeName | None) -> RuntimeName:
    backend = variant.backend
    if backend.compiler and not backend.compiler.has_known_passes:
        why = f"--verify doesn't know the passes of {backend.label}'s compiler"
        raise UnavailableError(f"can't verify with {variant.name}: {why}; name others with -v")
    choice = choose(variant, wanted)
    if not choice.runtime:
        raise UnavailableError(f"can't verify with {variant.name}: {choice.obstacle}; or name others with -v")
    return choice.runtime


def _require_same_output(variant: Variant, runs: list[_Run]) -> None:
    for run in runs:
        if not run.same:
            raise CrosswarpError(
                f"{run.path} preprocesses differently after the fix, on {variant.name} ({run.name} pass); "
                "nothing was changed. Check `hipify` and `defines`, or mark the guard with `crosswarp: keep`"
            )


def _require_real_runs(variant: Variant, runs: list[_Run]) -> None:
    """Refuse a variant that preprocessed nothing, or that failed in every pass of a file that it takes."""
    advice = "so nothing was changed; name the variants to verify with -v"
    if not runs:
        raise UnavailableError(f"{variant.name} could not be verified: it takes none of the edited files, {advice}")
    preprocessed = {run.path for run in runs if not run.error}
    for run in runs:
        if run.path not in preprocessed:
            raise UnavailableError(f"{run.path} could not be verified on {variant.name} ({run.error}), {advice}")


def _summary(variant: Variant, runs: list[_Run]) -> str:
    errors = [run.error for run in runs if run.error]
    line = f"{variant.name}: the same in {len(runs) - len(errors)} of {len(runs)} preprocessor runs"
    if errors:
        line += f"; the rest fail before the fix too, as with {errors[0]}"
    return line


def _find_inputs(project: Project, edited: list[str]) -> _Inputs:
    """Follow the includes of the edited files through the project."""
    paths = set(edited)
    folders = ["."]
    headers = set()
    pending = list(edited)
    while pending:
        path = pending.pop()
        for raw_spelling in project.index.includes(path):
            spelling = raw_spelling.decode(errors="replace")
            if not spelling:  # a computed include
                continue
            name = spelling[1:]
            # A stand-in must stay inside its folder.
            if {"", ".", ".."}.isdisjoint(name.split("/")):
                headers.add(name)
            target = project.includes.resolve(path, spelling)
            if target.sure and target.sure in project.index.lines:
                folder = _include_folder(path, spelling, target.sure)
                if folder and folder not in folders:
                    folders.append(folder)
            for header in target.nodes:
                if header in project.index.lines and header not in paths:
                    paths.add(header)
                    pending.append(header)
    # In reverse, so that the stand-in for `a/b.h` makes its folder before one for `a` could take that name.
    return _Inputs(sorted(paths), folders, sorted(headers, reverse=True))


def _include_folder(includer: str, spelling: str, header: str) -> str | None:
    """Name the folder that must be on the include path for an include to find its header, if any must."""
    name = spelling[1:]
    is_beside = spelling.startswith('"') and Path(header) == Path(includer).parent / name
    if is_beside or not header.endswith(name):
        return None
    return header.removesuffix(name) or "."


def _request(project: Project, variant: Variant, edited: list[str], inputs: _Inputs) -> _Request:
    matrix = project.matrix
    backend = variant.backend
    flags = [f"-I./{folder}" for folder in inputs.folders]
    flags += [f"-D{name}" for name in matrix.defines.get(backend, ())]

    hipified = []
    if backend.uses_hipify and variant.version and matrix.hipify is not Hipify.NO:
        # All that hipify does to a guard is to rename macros, and its builds define two more.
        hipified = [f"-D{old}={new}" for old, new in project.macros.renamed.items()]
        version = project.macros[TORCH_HIP_VERSION].encode(variant.version)
        hipified += [f"-D{TORCH_HIP_VERSION}={version}", f"-D{USE_ROCM}"]
        if matrix.hipify is Hipify.TORCH:
            flags.append(f"-D{USE_ROCM}")

    archs = [arch.name for arch in variant.archs]
    if not archs and variant.version:
        archs = [facts.default_arch(backend).name]
    return _Request(
        compiler=backend.compiler.name if backend.compiler else None,
        home_variable=backend.compiler.home_variable if backend.compiler else None,
        archs=list(dict.fromkeys(archs)),
        files=edited,
        flags=flags,
        hipified=hipified,
        stubs=inputs.headers,
    )


def _preprocess(
    runtime: Runtime, variant: Variant, request: _Request, root: Path, rewrites: Mapping[str, Rewrite], inputs: _Inputs
) -> list[_Run]:
    """Run inside/preprocess.py in a variant, and read its report."""
    files = {f"src/{path}": (root / path).resolve() for path in inputs.paths}
    files["preprocess.py"] = SCRIPTS / "preprocess.py"
    contents = {f"new/{path}": rewrite.new for path, rewrite in rewrites.items()}
    contents["request.json"] = msgspec.json.encode(request)

    with temporary_folder(runtime.scratch) as folder, Log(folder / "log") as log:
        # A job takes files from disk, so these are written first.
        for index, (name, content) in enumerate(contents.items()):
            files[name] = folder / str(index)
            files[name].write_bytes(content)
        job = Job(
            command="python3 ../preprocess.py",
            files=files,
            copy_out={"out": folder / "out"},
            variables=variant_variables(variant),
            timeout=None,
        )
        with Heartbeat().watching(f"{variant.name} verify", log):
            sandbox = runtime.prepare(variant, Step(name=BUILD, run=""), log)
            ending = runtime.run(sandbox, job, log)
        if ending.code != 0:
            raise InfrastructureError(f"can't preprocess on {variant.name}: {' '.join(log.last_lines())}")
        runs = msgspec.json.decode((folder / "out/passes.json").read_bytes(), type=list[_Run])

    for run in runs:
        verbose.say(f"on {variant.name}, before and after the fix: {shlex.join(run.command)}")
    return runs
