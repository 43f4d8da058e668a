"""`guards --verify`: the variants' real preprocessors must give the same output before and after the edits."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from crosswarp.backends import ROCM, facts
from crosswarp.errors import CrosswarpError, InfrastructureError, UnavailableError, UsageError
from crosswarp.guards.fix import Rewrite
from crosswarp.inside import SCRIPTS
from crosswarp.matrix.model import BUILD, Hipify, Step, Variant
from crosswarp.matrix.selection import select
from crosswarp.preprocessor.project import Project
from crosswarp.preprocessor.toolchain_macros import TORCH_HIP_VERSION, USE_ROCM
from crosswarp.runtimes.base import Runtime
from crosswarp.runtimes.choice import choose
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Job, RuntimeName
from crosswarp.runtimes.pool import open_runtimes
from crosswarp.runtimes.variables import variant_variables
from crosswarp.storage import temporary_folder

_SCRIPT = SCRIPTS / "preprocess.py"


class _Pass(msgspec.Struct, frozen=True):
    path: str
    name: str
    same: bool
    error: str
    """Why the file didn't preprocess before the edit, if it didn't."""


class _Inputs(msgspec.Struct, frozen=True):
    """What the edited files include, as far as that can be told without the build."""

    paths: list[str]
    folders: list[str]
    headers: list[str]
    """As they are spelled. Each gets an empty stand-in, for where the variant has no such header."""


def verify_rewrites(
    project: Project, rewrites: Mapping[str, Rewrite], patterns: Sequence[str], wanted: RuntimeName | None
) -> Iterator[str]:
    """Yields a line for each variant. Raises unless all agree, each variant ran, and each file was preprocessed."""
    if not project.matrix.variants:
        raise UsageError("--verify uses the compilers of matrix.yaml's `variants`, and there are none")
    runtimes_of = {}
    for variant in (variants := select(project.matrix, patterns)):
        if not (choice := choose(variant, wanted)).runtime:
            raise UnavailableError(f"can't verify with {variant.name}: {choice.obstacle}; or name others with -v")
        runtimes_of[variant.name] = choice.runtime
    if not rewrites:
        return
    inputs = _inputs(project, list(rewrites))
    unverified = dict.fromkeys(rewrites, "no variant's compiler takes such a file")
    with open_runtimes() as runtimes:
        for variant in variants:
            passes = _run(runtimes[runtimes_of[variant.name]], variant, project, rewrites, inputs)
            if bad := next((one for one in passes if not one.same), None):
                raise CrosswarpError(
                    f"{bad.path} preprocesses differently after the fix, on {variant.name} ({bad.name} pass); "
                    "nothing was changed. Check `hipify` and `defines`, or mark the guard with `crosswarp: keep`"
                )
            _require_a_run(variant, passes)
            failed = [one for one in passes if one.error]
            for one in passes:
                if not one.error:
                    unverified.pop(one.path, None)
            rest = f"; the rest fail before the fix too, as with {failed[0].error}" if failed else ""
            yield f"{variant.name}: the same in {len(passes) - len(failed)} of {len(passes)} preprocessor runs{rest}"
    for path, error in unverified.items():
        raise UnavailableError(f"{path} could not be verified, so nothing was changed: {error}")


def _require_a_run(variant: Variant, passes: list[_Pass]) -> None:
    """Refuse a variant that preprocessed nothing, or that failed in every pass of a file that it takes."""
    advice = "so nothing was changed; name the variants to verify with -v"
    if not passes:
        raise UnavailableError(f"{variant.name} could not be verified: it takes none of the edited files, {advice}")
    preprocessed = {one.path for one in passes if not one.error}
    for one in passes:
        if one.path not in preprocessed:
            raise UnavailableError(f"{one.path} could not be verified on {variant.name} ({one.error}), {advice}")


def _inputs(project: Project, edited: list[str]) -> _Inputs:
    paths, folders, headers = dict.fromkeys(edited), {".": None}, set()
    pending = list(edited)
    while pending:
        path = pending.pop()
        for spelling in (raw.decode(errors="replace") for raw in project.index.includes(path) if raw):
            name, target = spelling[1:], project.includes.resolve(path, spelling)
            if not {"", ".", ".."} & set(name.split("/")):
                headers.add(name)
            if (found := target.sure) and found in project.index.lines:
                beside = spelling[0] == '"' and Path(found) == Path(path).parent / name
                if found.endswith(name) and not beside:
                    folders[found.removesuffix(name) or "."] = None
            for node in target.nodes:
                if node in project.index.lines and node not in paths:
                    paths[node] = None
                    pending.append(node)
    return _Inputs(list(paths), list(folders), sorted(headers, reverse=True))


def _request(project: Project, variant: Variant, edited: list[str], inputs: _Inputs) -> dict[str, object]:
    matrix, backend = project.matrix, variant.backend
    flags = [f"-I./{folder}" for folder in inputs.folders] + [f"-D{name}" for name in matrix.defines.get(backend, ())]
    hipified = []
    if backend is ROCM and variant.version and matrix.hipify is not Hipify.NO:
        # All that hipify does to a guard is to rename macros, and its builds define these.
        renames = [f"-D{old}={new}" for old, new in project.macros.renamed.items()]
        version = project.macros[TORCH_HIP_VERSION].encode(variant.version)
        hipified = [*renames, f"-D{TORCH_HIP_VERSION}={version}", f"-D{USE_ROCM}"]
        flags += [f"-D{USE_ROCM}"] * (matrix.hipify is Hipify.TORCH)
    archs = variant.archs or ((facts.default_arch(backend),) if variant.version else ())
    return {
        "backend": backend.name,
        "archs": list(dict.fromkeys(arch.name for arch in archs)),
        "files": edited,
        "flags": flags,
        "hipified": hipified,
        "stubs": inputs.headers,
    }


def _run(
    runtime: Runtime, variant: Variant, project: Project, rewrites: Mapping[str, Rewrite], inputs: _Inputs
) -> list[_Pass]:
    with temporary_folder(runtime.scratch) as folder, Log(folder / "log") as log:
        contents = {f"new/{path}": rewrite.new for path, rewrite in rewrites.items()}
        contents["request.json"] = msgspec.json.encode(_request(project, variant, list(rewrites), inputs))
        files = {f"src/{path}": (project.root / path).resolve() for path in inputs.paths} | {"preprocess.py": _SCRIPT}
        for index, (name, content) in enumerate(contents.items()):
            files[name] = folder / str(index)
            files[name].write_bytes(content)
        job = Job(
            command="python3 ../preprocess.py",
            files=files,
            take={"out": folder / "out"},
            variables=variant_variables(variant),
            timeout=None,
        )
        if runtime.run(runtime.prepare(variant, Step(name=BUILD, run=""), log), job, log).code:
            raise InfrastructureError(f"can't preprocess on {variant.name}: {' '.join(log.last_lines())}")
        return msgspec.json.decode((folder / "out/passes.json").read_bytes(), type=list[_Pass])
