"""What import-linter can't see of the package's structure."""

import ast
import subprocess
import sys
from collections import defaultdict

from tests.support import REPOSITORY

PACKAGE = REPOSITORY / "src/crosswarp"


def test_the_package_does_not_know_our_extension():
    assert [path for path in PACKAGE.rglob("*.py") if b"pgemm" in path.read_bytes()] == []


def test_plan_loads_no_heavy_library():
    script = (
        "import sys, crosswarp.cli.commands.plan; print(*{'docker', 'rich', 'rattler', 'requests'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def modules():
    for path in PACKAGE.rglob("*.py"):
        yield path.relative_to(PACKAGE).as_posix(), ast.parse(path.read_bytes())


def test_no_public_type_name_has_two_meanings():
    places = defaultdict(list)
    for module, tree in modules():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                places[node.name].append(module)
            elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                places[node.targets[0].id].append(module)
    types = {name: found for name, found in places.items() if name[0].isupper() and not name.isupper()}
    assert len(types) > 100
    assert {name: found for name, found in types.items() if len(found) > 1} == {}


def test_only_rules_and_readers_about_one_vendor_name_a_backend():
    naming = set()
    for module, tree in modules():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and {alias.name for alias in node.names} & {"CPU", "CUDA", "ROCM"}:
                naming.add(module)
    readers = {"preprocessor/vendors.py", "preprocessor/toolchain_macros.py", "init/cmake.py"}
    assert {module for module in naming if not module.startswith("rules/")} == readers


def test_other_packages_use_only_the_preprocessors_public_api():
    for module, tree in modules():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and not module.startswith("preprocessor/"):
                assert not node.module.startswith("crosswarp.preprocessor."), module
