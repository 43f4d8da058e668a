"""Audit what a build left."""

from collections.abc import Sequence
from pathlib import Path

from crosswarp.audit.coverage import Expectation, check_coverage
from crosswarp.audit.environment import Probe, ask
from crosswarp.audit.libraries import Library, read_libraries
from crosswarp.audit.symbols import SYSTEM_LIBRARY, check_symbols, outside, unresolved, versioned
from crosswarp.audit.torch_abi import check_torch, uses_torch
from crosswarp.audit.verdicts import UNCHECKED, WRONG, failures, finding, saw_no_device_code
from crosswarp.findings import Finding

__all__ = ["Expectation", "Probe", "audit", "failures", "judge", "saw_no_device_code"]


def audit(files: Sequence[Path], expect: Expectation, probe: Probe | None = None) -> list[Finding]:
    """`files` are one build's wheels, libraries and executables. `probe` is called once at most."""
    return judge(files, [library for file in files for library in read_libraries(file)], expect, probe)


def judge(files: Sequence[Path], build: Sequence[Library], expect: Expectation, probe: Probe | None) -> list[Finding]:
    findings = list(check_coverage(files, build, expect))
    symbols = {name for library in build for name in unresolved(library, build)}
    torch = any(map(uses_torch, build))
    needed = {name for library in build for name in outside(library, build)}
    environment = None
    if probe and (symbols or torch or not all(map(SYSTEM_LIBRARY.match, needed))):
        symbols.update(name for library in build for name in versioned(library, build))
        environment = ask(probe, needed, symbols, torch=torch)
    for library in build:
        if library.damaged:
            findings.append(finding(library.path, WRONG, "unreadable", library.damaged))
        elif library.unread:
            findings.append(finding(library.path, UNCHECKED, "unreadable", library.unread))
        if uses_torch(library):
            findings += check_torch(library, environment.torch if environment else None)
        findings += check_symbols(library, build, expect.provided, environment)
    return sorted(findings, key=lambda item: item.kind != WRONG)
