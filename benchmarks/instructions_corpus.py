"""Checks the PTX facts against ptxas on other people's `asm` statements, whose forms were mostly never probed.

    python -m benchmarks.instructions_corpus FOLDER... [--list]

Each distinct statement gets registers for its operands, and goes to the ptxas of several targets. A *false alarm* is
a target that takes a statement which the facts say it lacks. A *miss* is a target that refuses one which they don't.
Statements that no target takes are left out: they have macros, or need particular constants.
"""

import argparse
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ci.facts import instructions_ptx
from crosswarp.catalog import instructions
from crosswarp.preprocessor import Code, Source
from crosswarp.rules.availability import inline_ptx
from crosswarp.sources.files import C_FAMILY

ARCHS = {
    "11.8": "sm_52 sm_70 sm_80 sm_90",
    "12.1": "sm_75 sm_89 sm_90a",
    "12.4": "sm_60 sm_86 sm_90 sm_90a",
    "12.8": "sm_80 sm_90a sm_100 sm_100a sm_120a",
    "12.9": "sm_100f sm_103a sm_120f",
    "13.5": "sm_75 sm_90a sm_100a sm_103a sm_107a sm_110a sm_120 sm_120a",
}
_REGISTER_BY_CONSTRAINT = {"h": "h", "r": "r", "f": "r", "l": "d", "d": "d"}


def statements_in(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each `asm` statement as one line of PTX, with the names that `lint` reads in it."""
    data = path.read_bytes()
    if not inline_ptx.may_have_asm(data):
        return
    code = Code(Source(data))
    for template in inline_ptx.templates(code):
        operands_text = code.source.text[template.end : code.text.find(";", template.end)]
        constraints = re.findall(r'"[=+]?(\w)"\s*\(', operands_text)
        ptx = " ".join(inline_ptx.without_comments(template.text).split()).replace("%%", "%").replace("%=", "")
        for number in reversed(range(len(constraints))):
            letter = _REGISTER_BY_CONSTRAINT.get(constraints[number])
            operand = "0"
            if letter:
                operand = f"{letter}{number % (256 if letter == 'r' else 16)}"
            ptx = ptx.replace(f"%{number}", operand)
        names = [written.name for written in inline_ptx.names_in(template)]
        if (
            names
            and instructions.HOLE not in ptx
            and "%" not in re.sub(r"%[a-z]", "", ptx)
            and ptx.count("{") == ptx.count("}")
        ):
            yield f"{{ {ptx} }} mov.b32 r0, 0", names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--list", action="store_true", help="print the misses too")
    arguments = parser.parse_args()

    found: dict[str, list[str]] = {}
    for folder in arguments.folders:
        for path in sorted(folder.rglob("*")):
            if path.name.endswith(C_FAMILY):
                found.update(statements_in(path))
    # Keep one statement for each set of names.
    names_by_statement = {statement: names for names, statement in {tuple(n): s for s, n in found.items()}.items()}

    refused = {}
    for release, archs in ARCHS.items():
        statements = list(names_by_statement)
        unparsable: set[str] = set()
        for arch in archs.split():
            messages, more = instructions_ptx.refusals(release, arch, [s for s in statements if s not in unparsable])
            refused[release, arch] = dict.fromkeys(unparsable, "syntax error") | messages
            unparsable |= more

    counts: Counter[str] = Counter()
    for statement, names in names_by_statement.items():
        refusing = {target for target in refused if statement in refused[target]}
        if len(refusing) == len(refused):
            continue
        lacking: set[instructions.ReleaseAndArch] = set()
        for acceptance in filter(None, map(instructions.ptx, names)):
            lacking |= acceptance.lacking & refused.keys()
        counts["statements"] += 1
        counts["statements that are right on every target"] += refusing == lacking
        counts["refusals"] += len(refusing)
        counts["refusals that the facts predict"] += len(refusing & lacking)
        counts["false alarms"] += len(lacking - refusing)
        if lacking - refusing:
            print(f"false alarm on {sorted(lacking - refusing)}: {statement[:300]}")
        if refusing - lacking and arguments.list:
            target = max(refusing - lacking)
            print(f"miss on {' '.join(target)} ({refused[target][statement][:70]}): {statement[:300]}")
    print(f"{len(refused)} targets")
    for label, count in counts.items():
        print(f"{label}: {count}")


if __name__ == "__main__":
    main()
