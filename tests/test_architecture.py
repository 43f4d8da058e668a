"""Imports flow one way, and nothing in the package knows this repository's own extension."""

import ast
import subprocess
import sys

from tests.support import REPOSITORY

PACKAGE = REPOSITORY / "src/crosswarp"
LAYERS = [
    ["errors", "findings", "words", "masking", "containers"],
    ["git"],
    ["matrix"],
    ["storage"],
    ["guards"],
    ["checks"],
    ["runtimes"],
    ["results"],
    ["pipeline"],
    ["triage", "init"],
    ["reports"],
    ["cli"],
    ["nox", "__main__", "__init__"],
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}


def imports():
    for path in PACKAGE.rglob("*.py"):
        source = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    top, *rest = (prefix + alias.name).split(".")
                    if top == "crosswarp" and rest and rest[0] != source:
                        yield source, rest[0], f"{path.relative_to(PACKAGE)}:{node.lineno}"


def test_imports_flow_one_way():
    found = list(imports())
    assert len(found) > 100
    assert [f"{place} imports {target}" for source, target, place in found if RANK[target] >= RANK[source]] == []


def test_the_guard_engine_starts_nothing_and_runs_nothing():
    assert {target for source, target, _ in imports() if source == "guards"} <= {"errors", "findings", "git", "matrix"}


def test_the_package_does_not_know_our_extension():
    assert [path for path in PACKAGE.rglob("*.py") if b"pgemm" in path.read_bytes()] == []


def test_plan_loads_no_heavy_library():
    script = (
        "import sys, crosswarp.cli.commands.plan; print(*{'docker', 'rich', 'rattler', 'requests'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
