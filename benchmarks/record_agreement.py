"""Compares a build's records with the trace that record_trace.py makes, as two collections of *facts*."""

import json
import posixpath
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from record_builds import Build

from crosswarp.records.model import BuildRecord, read_record

TRACER = Path(__file__).with_name("record_trace.py")
MOST_SHOWN = 20
TEMPORARY_FOLDER = re.compile(r"/tmp\w{8}\b")  # as Python names them


class Fact(NamedTuple):
    kind: str
    source: str = ""
    detail: str = ""


def compile_facts(
    source: str, arguments: list[str], passes: list[tuple[str, dict]], files: list[str]
) -> Iterator[Fact]:
    # The arguments show whether the build gives other commands when it finds shims in place of its compilers.
    yield Fact("compiles", source, TEMPORARY_FOLDER.sub("/TMP", shlex.join(arguments)))
    for arch, macros in passes:
        yield Fact("passes", source, arch)
        for name, value in macros.items():
            yield Fact("macros", source, f"{arch} {name}={value}")
    for path in files:
        yield Fact("files", source, path)


def trace_facts(trace: dict) -> Counter[Fact]:
    facts = Counter(Fact("opened by anything", path) for path in trace["opened"])
    for compiled in trace["compiles"]:
        passes = [(one_pass["arch"], one_pass["macros"]) for one_pass in compiled["passes"]]
        facts.update(compile_facts(compiled["source"], compiled["arguments"], passes, compiled["files"]))
    return facts


def record_facts(record: BuildRecord) -> Counter[Fact]:
    facts: Counter[Fact] = Counter()
    opened = set(record.read)
    for compiled in record.compiles:
        source = compiled.locate(compiled.source).removeprefix(f"{record.folder}/")
        passes = [(one_pass.arch or "host", one_pass.macros) for one_pass in compiled.passes]
        generated = [compiled.locate(file.path).removeprefix(f"{record.folder}/") for file in compiled.generated]
        facts.update(compile_facts(source, compiled.arguments[1:], passes, compiled.opened + generated))
        opened.update(compiled.opened)
    facts.update(Fact("opened by anything", path) for path in opened)
    return facts


def differences(record: BuildRecord, traced: Counter[Fact]) -> list[str]:
    recorded = record_facts(record)
    lines = []
    for side, facts in (("trace", traced - recorded), ("record", recorded - traced)):
        for fact in sorted(facts):
            lines.append(f"only in the {side}, among {fact.kind}: {fact.source} {fact.detail}")
    return lines


def doctored(record: BuildRecord) -> dict[str, BuildRecord]:
    """Spoil a record in each way that the comparison must notice."""
    first, *rest = sorted(record.compiles, key=lambda compiled: not compiled.is_gpu)
    *other_passes, last = first.passes
    changed_macros = last.macros | {min(last.macros): "doctored"}
    spoiled_compiles = {
        "a lost argument": replace(first, arguments=first.arguments[:-1]),
        "a lost pass": replace(first, passes=other_passes),
        "another arch": replace(first, passes=[*other_passes, replace(last, arch="sm_10")]),
        "a changed macro": replace(first, passes=[*other_passes, replace(last, macros=changed_macros)]),
        "a lost file": replace(first, opened=first.opened[1:]),
    }
    records = {name: replace(record, compiles=[compiled, *rest]) for name, compiled in spoiled_compiles.items()}
    records["a lost compile"] = replace(record, compiles=rest)
    records["a repeated compile"] = replace(record, compiles=[first, first, *rest])
    records["no scripts"] = replace(record, read=[])
    return records


def make_trace(build: Build, root: Path, cache: Path) -> Counter[Fact]:
    """Build with no recorder, no shims and no object cache."""
    command = shlex.join(["python3", "-c", TRACER.read_text(), build.command])
    build.run(root, cache, {"run": command, "record": False, "compiler-cache": False})
    return trace_facts(json.loads((cache / "export/measured/out/trace.json").read_text()))


def make_record(build: Build, root: Path, cache: Path, comment: str) -> tuple[BuildRecord, bool]:
    """Build as usual, and return the record and whether the step was cached. A new comment makes the step run again."""
    shutil.rmtree(root / ".crosswarp")  # so that an earlier record can't pass for this one
    command = f'# {comment}\nexport CCACHE_STATSLOG="$CROSSWARP_OUT/ccache.log"\n{build.command}'
    result = build.run(root, cache, {"run": command})
    record = read_record(root / ".crosswarp/builds/measured/record.json")
    if not record:
        raise SystemExit(f"the build left no record: {result}")
    return record, result["cached"]


def not_hits(record: BuildRecord, cache: Path) -> list[str]:
    """List the sources that were not hits, by ccache's own log: `# SOURCE`, and then a line for each counter."""
    hits: Counter[str] = Counter()
    for log in cache.glob("export/measured/out/ccache.log"):
        for entry in log.read_text().split("# ")[1:]:
            source, *counters = entry.splitlines()
            if "direct_cache_hit" in counters or "preprocessed_cache_hit" in counters:
                hits[posixpath.basename(source)] += 1
    sources = Counter(posixpath.basename(compiled.source) for compiled in record.compiles)
    return sorted((sources - hits).elements())


def agrees(build: Build, root: Path, cache: Path) -> bool:
    """Print how a build's three records compare with its trace."""
    traced = make_trace(build, root, cache)
    counts = Counter(fact.kind for fact in traced.elements())
    print("  trace:", ", ".join(f"{count} {kind}" for kind, count in counts.items()), flush=True)

    all_agree = True
    for state, comment in (("cold", "first"), ("object cache", "second"), ("step cache", "second")):
        record, was_cached = make_record(build, root, cache, comment)
        if was_cached != (state == "step cache"):
            raise SystemExit(f"{state}: the step's result says cached: {was_cached}")
        lines = differences(record, traced)
        all_agree &= not lines
        summary = f"  {state}: {len(lines)} differences"
        if not was_cached:
            missed = not_hits(record, cache)
            summary += f"; {len(record.compiles) - len(missed)} of {len(record.compiles)} compiles were hits"
            if missed and state == "object cache":
                summary += f", and not {', '.join(missed)}"
        print(summary, *lines[:MOST_SHOWN], sep="\n    ", flush=True)

    spoiled_records = doctored(record)
    unnoticed = [name for name, spoiled in spoiled_records.items() if differences(spoiled, traced) == lines]
    noticed = len(spoiled_records) - len(unnoticed)
    print(f"  doctored records: {noticed} of {len(spoiled_records)} reported", *unnoticed, sep="\n    missed ")
    return all_agree and not unnoticed
