"""A build, with a manifest, for checking on another machine. Each variant has a folder, so exports can be merged."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from crosswarp.errors import UsageError
from crosswarp.matrix.model import Variant
from crosswarp.pipeline.artifacts import Artifacts
from crosswarp.results import FORMAT, Result
from crosswarp.runtimes.variables import variant_variables
from crosswarp.storage import digest, discard, file_digest, own_folder, storable, storable_keys, write_json
from crosswarp.words import some

MANIFEST = "manifest.json"


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = FORMAT
    commit: str | None
    source_hash: str
    image: str | None
    compiler: str | None
    settings: str
    """A hash of what matrix.yaml says of the build."""
    sources: dict[str, str]
    artifacts: dict[str, str]
    build: Result
    audit: Result


def _settings(variant: Variant) -> str:
    build = variant.build and (variant.build.run, variant.build.inputs, variant.build.requires)
    axes = (variant.torch, variant.gcc, variant.python, variant.image, variant.libraries)
    return digest(variant_variables(variant), axes, replace(variant.requires, checks=()), build)


def clear_export(folder: Path, variant: Variant) -> None:
    """So that a build that fails leaves no older one to be checked in its place."""
    target = folder / variant.name
    if not target.exists():
        return
    if not _is_export(target):
        raise UsageError(f"{target} exists and is not an export; choose another folder for --export")
    discard(target)


def _is_export(target: Path) -> bool:
    """Or what a killed run left of one. Other tools write a manifest.json too, so its name is not enough."""
    if not target.is_dir():
        return False
    names = {path.name for path in target.iterdir()} - {".gitignore"}
    if not names or "partial" in names:
        return True
    return {MANIFEST, "out"} <= names <= {MANIFEST, "out", "baselines"}


def write_export(
    folder: Path, variant: Variant, sources: dict[str, str], artifacts: Artifacts, build: Result, audit: Result
) -> None:
    assert build.environment
    target = own_folder(folder / variant.name)
    (target / "partial").touch()
    artifacts.copy_to(target / "out")
    manifest = Manifest(
        commit=build.commit,
        source_hash=digest(storable_keys(sources)),
        image=build.environment.image,
        compiler=build.environment.compiler or build.environment.host_compiler,
        settings=_settings(variant),
        sources=storable_keys(sources),
        artifacts=storable_keys(artifacts.digests),
        build=build,
        audit=audit,
    )
    write_json(target / MANIFEST, manifest)
    (target / "partial").unlink()


def exported_names(folder: Path) -> list[str]:
    if not (names := sorted(path.parent.name for path in folder.glob(f"*/{MANIFEST}"))):
        raise UsageError(f"{folder} holds no export; make one with `crosswarp run --export`")
    return names


def open_export(folder: Path, variant: Variant, scratch: Path) -> tuple[Manifest, Artifacts] | None:
    """None if the folder lacks the variant. The artifacts are copied to `scratch`."""
    path = folder / variant.name / MANIFEST
    if not path.exists():
        return None
    try:
        manifest = msgspec.json.decode(path.read_bytes(), type=Manifest)
        artifacts = Artifacts.read(path.with_name("out"))
    except ValueError as error:
        raise UsageError(f"{path.parent} is damaged ({error}); export it again") from None
    if manifest.schema > FORMAT:
        raise UsageError(f"{path} was written by a newer crosswarp; upgrade")
    if _contents(artifacts.digests) != _contents(manifest.artifacts):
        raise UsageError(f"the files in {artifacts.folder} are not those that were exported; copy them again")
    copy = artifacts.copy_to(scratch)
    for name in copy.digests:
        if manifest.artifacts[storable(name)].startswith("x:"):
            (scratch / name).chmod(0o755)
    return manifest, copy


def read_export(
    folder: Path, variant: Variant, root: Path, inputs: list[str], scratch: Path
) -> tuple[Manifest, Artifacts] | None:
    """As `open_export`, but it must have been built from `inputs`, the files here that its build would see."""
    if not (found := open_export(folder, variant, scratch)):
        return None
    manifest, place = found[0], folder / variant.name
    origin = (
        f"commit {manifest.commit[:12]}{' with changes' * manifest.build.dirty}" if manifest.commit else "its sources"
    )
    advice = f"check out {origin}, or export again"
    if manifest.settings != _settings(variant):
        raise UsageError(f"{place} was built under another matrix.yaml; {advice}")
    # Without git, a tracked file that a .gitignore names is not listed, so look for the manifest's files too.
    known = [name for name in manifest.sources if (root / name).is_file() and root in (root / name).resolve().parents]
    here = _contents({name: file_digest(root / name) for name in {*inputs, *known}})
    if different := sorted({name for name, _ in here ^ _contents(manifest.sources)}):
        listed = some(different, 3)
        raise UsageError(f"{place} was built from other sources: {listed} differ here; {advice}")
    return found


def _contents(digests: dict[str, str]) -> set[tuple[str, str]]:
    """Without the executable bit, which zip files and GitHub's artifacts lose."""
    return {(storable(name), value.removeprefix("x:")) for name, value in digests.items()}
