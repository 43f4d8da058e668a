"""Asks each release's ptxas which of its archs take each form of a PTX instruction.

All probes go in one file, one to a line, and ptxas names the lines that it refuses. The file ends in a deliberate
error, which proves that ptxas read that far, and stops it before it generates code.
"""

import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from ci.facts import instructions_probes, toolkits
from ci.facts.instructions_table import TableWriter, oldest_first
from crosswarp.catalog.instructions import PtxForm, ReleaseAndArch

_ERROR = re.compile(r"probes\.ptx, line (?P<line>\d+); (?P<severity>error|fatal)\s*: (?P<message>.*)")
_ODD_MODIFIER = r"\.(?:\w+::|\d)[\w:]+"
# ptxas hands the modifiers of an instruction that it doesn't know on to the next one, so a harmless one follows each.
_END_OF_LINE = "; mov.b32 r0, 0;\n"
_LAST_STATEMENT = "mov.b32 r0, undeclared_on_purpose"


def make_table() -> TableWriter:
    archs = {release: archs_of(release) for release in toolkits.cuda_releases()}
    compilers = [f"ptxas {toolkits.pins(release).compiler}" for release in archs]
    probes = instructions_probes.all_probes()

    taking: dict[PtxForm, set[ReleaseAndArch]] = {}
    useful_patterns: set[str] = set()
    for release in archs:
        print(f"asking ptxas {release}", file=sys.stderr)
        form_by_statement = {probe.statement: PtxForm.parse(probe.name) for probe in probes}
        statements = list(form_by_statement)
        ever_taken = set()
        for arch in archs[release]:
            refused, unparsable = refusals(release, arch, statements)
            # A syntax error costs a run of its own, and is the same for every arch.
            statements = [statement for statement in statements if statement not in unparsable]
            for statement in statements:
                if statement not in refused:
                    taking.setdefault(form_by_statement[statement], set()).add((release, arch))
                    ever_taken.add(statement)
        useful_patterns.update(probe.pattern for probe in probes if probe.statement in ever_taken)

    # A pattern may make some forms that don't exist, which are dropped. One that makes no others is a mistake.
    useless_patterns = {probe.pattern for probe in probes} - useful_patterns
    if useless_patterns:
        raise RuntimeError("no ptxas takes any form of:\n" + "\n".join(sorted(useless_patterns)))

    writer = TableWriter(compilers, archs)
    for form, targets in taking.items():
        writer.add(form.key, targets, group=form.group)
    return writer


@cache
def archs_of(release: str) -> list[str]:
    """List the archs that a release's ptxas compiles for."""
    usage = subprocess.run([toolkits.ptxas(release), "--help"], capture_output=True, text=True, check=True).stdout
    return oldest_first(re.findall(r"'(sm_\d+[af]?)'", usage))


def module_header(release: str, arch: str) -> str:
    """Start a PTX file as the release's nvcc does, with the newest version of PTX that its ptxas knows."""
    return f".version {_ptx_version(release)}\n.target {arch}\n.address_size 64\n"


@cache
def _ptx_version(release: str) -> str:
    complaint = run_ptxas(release, archs_of(release)[-1], ".version 99.0\n")
    version = re.search(r"current version is '([\d.]+)'", complaint)
    if not version:
        raise RuntimeError(f"ptxas {release} doesn't tell its version of PTX:\n{complaint}")
    return version[1]


def run_ptxas(release: str, arch: str, module: str) -> str:
    """Assemble a PTX file, and return ptxas's messages."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probes.ptx").write_text(module)
        command = [str(toolkits.ptxas(release)), f"-arch={arch}", "-w", "probes.ptx"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stderr


def refusals(release: str, arch: str, statements: list[str]) -> tuple[dict[str, str], set[str]]:
    """Find the statements that ptxas refuses, each with its first message, and those of them that it can't parse."""
    start = module_header(release, arch) + f".visible .entry probes() {{\n{instructions_probes.DECLARATIONS}\n"
    first_line = start.count("\n") + 1
    refused: dict[str, str] = {}
    unparsable = set()
    pending = [*statements, _LAST_STATEMENT]
    while pending:
        output = run_ptxas(release, arch, start + _END_OF_LINE.join(pending) + ";\n}\n")
        read_count = 0
        for error in _ERROR.finditer(output):
            index = int(error["line"]) - first_line
            if not 0 <= index < len(pending):
                raise RuntimeError(f"ptxas {release} refuses the file itself for {arch}: {error[0]}")
            refused.setdefault(pending[index], error["message"])
            read_count = max(read_count, index + 1)
            if error["severity"] == "fatal":
                alike = _failing_alike(pending[index:], error["message"])
                unparsable.update(alike)
                refused.update(dict.fromkeys(alike, error["message"]))
        if not read_count:
            raise RuntimeError(f"ptxas {release} stopped for {arch} at or after `{pending[0]}`:\n{output}")
        # ptxas stops at a syntax error, so go on from the next statement.
        pending = [statement for statement in pending[read_count:] if statement not in unparsable]
    del refused[_LAST_STATEMENT]
    return refused, unparsable


def _failing_alike(statements: list[str], message: str) -> list[str]:
    """List the statements that have the same syntax error as the first, which saves thousands of runs.

    ptxas can't skip an unknown modifier that has colons or starts with a digit, such as `.cta_group::1` or `.16x64b`.
    If it stumbled over one of the first statement's, it will in any statement with that opcode and all of those.
    """
    first = statements[0]
    name = re.search(rf"(?P<opcode>\w+)\S*{_ODD_MODIFIER}", first)
    modifiers = set(re.findall(_ODD_MODIFIER, first))
    near = re.search(r"near '(.+)':", message)
    if not name or not near or not any(near[1] in modifier for modifier in modifiers):
        return [first]
    alike = []
    for statement in statements:
        if f"{name['opcode']}." in statement and modifiers <= set(re.findall(_ODD_MODIFIER, statement)):
            alike.append(statement)
    return alike
