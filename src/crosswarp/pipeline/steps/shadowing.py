"""Keeps a check from testing the source tree in place of the wheel.

Python prefers a package in the sources to the installed one in many ways: `python -m`, pytest's rootdir, `pythonpath`,
a test's own `sys.path.insert`. Such a copy in the sources is a *shadow*. Two measures deal with it:

1. An import hook, inside/prefer_wheel.py, takes the package from the wheel.
2. In the check's copy of the sources, the shadow's files are replaced by the wheel's. This covers two cases that the
   hook can't: a command that overwrites PYTHONPATH, and a package that has its tests inside and is imported in place.

A job's files are named by their path in its workspace: the sources are under `src/`, the installed wheels in `site/`.
"""

import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from crosswarp.inside import SCRIPTS
from crosswarp.matrix.model import Step
from crosswarp.pipeline.artifacts import Artifacts, installed_files
from crosswarp.pipeline.attempt import Attempt
from crosswarp.pipeline.steps.shadows import Files, Shadow, find_shadows, is_test
from crosswarp.sources.inputs import is_input
from crosswarp.storage import write_json
from crosswarp.words import some

_TOOL_CONFIG_FILES = ("pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini", ".coveragerc")
# With these, pytest or coverage expects a module's file to be the one in the sources.
_IN_PLACE_OPTIONS = ("--doctest-modules", "--cov", "fail_under", "coverage run")


def files_with_build(attempt: Attempt, artifacts: Artifacts, site: Path) -> dict[str, Path]:
    """List the files of a check's job, after installing the wheels of `artifacts` into the new folder `site`."""
    assert attempt.environment
    snapshot = attempt.context.snapshot
    files = snapshot.files(attempt.step) | installed_files(artifacts, site)
    installed = _files_under("site/", files)
    if not installed:
        return files

    # With `git: true`, src/ is the repository's root, and the project may be in a subfolder of it.
    project_prefix = "src/"
    history = snapshot.history(attempt.step)
    if history:
        project_prefix += os.fsdecode(history.prefix)
    sources = _files_under(project_prefix, files)
    shadows = find_shadows(sources, installed, attempt.environment.packages)

    missing_from_wheel = []
    for shadow in shadows:
        missing_from_wheel += _not_in_wheel(shadow, sources, installed, attempt.step)
    if missing_from_wheel:
        names = sorted(map(str, missing_from_wheel))
        attempt.log.say(f"crosswarp: not in the wheel, and so not in this copy of its package: {some(names, 10)}")
    for name in missing_from_wheel:
        files.pop(f"{project_prefix}{name}", None)
    for shadow in shadows:
        _overlay_wheel(shadow, installed, project_prefix, files)

    # Install the import hook as sitecustomize.py, unless a wheel has its own. The JSON file holds the hook's settings.
    from_wheels = [shadow.name for shadow in shadows if not _is_used_in_place(shadow, sources, attempt.step)]
    installed_already = _installed_already(installed, attempt.environment.packages)
    if from_wheels or installed_already:
        write_json(site / "sitecustomize.json", {"from_wheels": from_wheels, "installed_already": installed_already})
        files["site/sitecustomize.json"] = site / "sitecustomize.json"
        files.setdefault("site/sitecustomize.py", SCRIPTS / "prefer_wheel.py")
    return files


def _files_under(folder: str, files: Mapping[str, Path]) -> Files:
    found = {}
    for name, path in files.items():
        if name.startswith(folder):
            found[PurePosixPath(name.removeprefix(folder))] = path
    return found


def _not_in_wheel(shadow: Shadow, sources: Files, installed: Files, step: Step) -> list[PurePosixPath]:
    """List the shadow's files that the wheel lacks, apart from tests and what the check asks for by name."""
    missing = []
    for name in shadow.files:
        as_installed = name.relative_to(shadow.root)
        if as_installed in installed or is_test(as_installed, sources[name]) or _is_asked_for(name, shadow, step):
            continue
        missing.append(name)
    return missing


def _is_asked_for(name: PurePosixPath, shadow: Shadow, step: Step) -> bool:
    """Tell whether the check's `inputs` or command name this file or its subfolder. The whole package doesn't count."""
    package_prefix = f"{shadow.path}/"
    patterns = [
        pattern
        for pattern in step.inputs or ()
        if pattern.startswith(package_prefix) and pattern != f"{package_prefix}**"
    ]
    if is_input(str(name), patterns):
        return True
    for candidate in map(str, (name, *name.parents)):
        if candidate.startswith(package_prefix) and candidate in step.run:
            return True
    return False


def _overlay_wheel(shadow: Shadow, installed: Files, project_prefix: str, files: dict[str, Path]) -> None:
    """Put the wheel's own files of the package in the shadow's place."""
    for name, path in installed.items():
        target = f"{project_prefix}{shadow.root / name}"
        if name.parts[0] in (shadow.name, f"{shadow.name}.py"):
            # A parent folder may be a symlink in the sources. Remove it, so that real files can go below that path.
            for parent in name.parents:
                files.pop(f"{project_prefix}{shadow.root / parent}", None)
            files[target] = path
        elif ".so" in name.suffixes:
            # The package may load shared libraries by a relative path, such as those in auditwheel's `pkg.libs`.
            files.setdefault(target, path)


def _is_used_in_place(shadow: Shadow, sources: Files, step: Step) -> bool:
    """Tell whether the check's tools work on the package's files in the sources, and would not follow the hook."""
    if f"{shadow.path}/" in step.run:
        return True
    for name in shadow.files:
        if name.suffix == ".py" and is_test(name.relative_to(shadow.root), sources[name]):
            return True
    settings = [step.run]
    for name in map(PurePosixPath, _TOOL_CONFIG_FILES):
        if name in sources and sources[name].is_file():
            settings.append(sources[name].read_text(errors="replace"))
    text = "\n".join(settings)
    return any(option in text for option in _IN_PLACE_OPTIONS)


def _installed_already(installed: Files, packages: Mapping[str, str]) -> list[str]:
    """List the environment's packages that have the name of one of the wheels."""
    from packaging.utils import canonicalize_name

    wheels = set()
    for name in installed:
        if name.parts[0].endswith(".dist-info"):
            wheels.add(canonicalize_name(name.parts[0].partition("-")[0]))
    return [package for package in packages if canonicalize_name(package) in wheels]
