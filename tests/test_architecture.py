"""What import-linter can't see of the package's structure."""

import subprocess
import sys

from tests.support import REPOSITORY

PACKAGE = REPOSITORY / "src/crosswarp"


def test_the_package_does_not_know_our_extension():
    assert [path for path in PACKAGE.rglob("*.py") if b"pgemm" in path.read_bytes()] == []


def test_plan_loads_no_heavy_library():
    script = (
        "import sys, crosswarp.cli.commands.plan; print(*{'docker', 'rich', 'rattler', 'requests'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
