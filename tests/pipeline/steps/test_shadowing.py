"""A check sees the wheel, however Python comes to prefer the sources."""

import json
import os
import subprocess
import sys
import sysconfig

import pytest

PACK = """
    import os, sys, zipfile
    root, *names = sys.argv[1:]
    with zipfile.ZipFile(os.environ["CROSSWARP_OUT"] + "/pkg-1-py3-none-any.whl", "w") as wheel:
        for name in names:
            wheel.write(f"{root}/{name}", name)
        wheel.writestr("pkg_generated.py", "")
        if "pkg/__init__.py" in names:
            wheel.writestr("pkg/_built.py", "")
        wheel.writestr("pkg-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: pkg\\nVersion: 1\\n")
        wheel.writestr("pkg-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("pkg-1.dist-info/RECORD", "")
"""
PACKAGE = {
    "pkg/__init__.py": """
        import pathlib
        import pkg.sub
        import shared
        TABLE = pathlib.Path(__file__).with_name("table.txt").read_text()
    """,
    "pkg/sub/__init__.py": "",
    "pkg/table.txt": "1",
    "shared.py": "",
}


def lay_out(project, root, packed, checks, git=False):
    matrix = {
        "build": f"python3 pack.py {root} {' '.join(packed)}",
        "checks": {name: {"run": command, "git": git} for name, command in checks.items()},
        "variants": [{"cpu": True}],
    }
    sources = {f"{root}/{name}": content for name, content in PACKAGE.items()}
    tests = {"tests/__init__.py": "", "tests/test_a.py": "import pkg, helper\ndef test_a(): pass\n", "helper.py": ""}
    project.write({"pack.py": PACK, "matrix.yaml": json.dumps(matrix), **sources, **tests})


def statuses(done):
    return {step: status for (_, step), status in done.statuses.items() if step not in ("build", "audit")}


@pytest.mark.parametrize("root", [".", "src", "lib/python"])
@pytest.mark.parametrize(("forgotten", "status"), [(None, "passed"), ("pkg/sub/__init__.py", "failed")])
def test_a_missing_subpackage_fails_by_every_way_of_importing(project, root, forgotten, status):
    checks = {
        "pytest": f"pytest -o pythonpath={root} tests",
        "path": f"PYTHONPATH={root} python3 -c 'import pkg, pkg._built'",
        "folder": f"cd {root}; python3 -c 'import pkg'",
    }
    lay_out(project, root, [name for name in PACKAGE if name != forgotten], checks)
    assert statuses(project.run()) == dict.fromkeys(checks, status)


@pytest.mark.parametrize(
    "packed", [["pkg/__init__.py", "pkg/sub/__init__.py", other] for other in list(PACKAGE)[2:]] + [[]]
)
def test_a_missing_data_file_module_or_whole_package_fails(project, packed):
    lay_out(project, ".", packed, {"smoke": "python3 -c 'import pkg'"})
    assert statuses(project.run()) == {"smoke": "failed"}
    assert "not in the wheel" in (project.root / ".crosswarp/results/cpu/smoke.log").read_text()


def test_a_project_in_a_subfolder_with_its_history(project):
    inner = type(project)(project.root / "ext")
    lay_out(
        inner, ".", ["pkg/__init__.py", "pkg/table.txt", "shared.py"], {"smoke": "python3 -c 'import pkg'"}, git=True
    )
    project.commit()
    assert statuses(inner.run()) == {"smoke": "failed"}


def test_tests_inside_the_package_and_files_that_the_check_names_stay(project):
    lay_out(project, ".", PACKAGE, {})
    matrix = json.loads((project.root / "matrix.yaml").read_text())
    matrix["checks"] = {
        "inside": "pytest pkg",
        "script": "python3 pkg/tool.py",
        "data": {"run": "cat pkg/csrc/*.cu", "inputs": [".", "pkg/csrc"]},
    }
    inside = {"pkg/tests/__init__.py": "", "pkg/tests/test_b.py": "from .. import _built\ndef test_b(): pass\n"}
    project.write({"matrix.yaml": json.dumps(matrix), "pkg/tool.py": "", "pkg/csrc/k.cu": "", **inside})
    assert statuses(project.run()) == dict.fromkeys(matrix["checks"], "passed")


def test_an_editable_install_on_the_host_does_not_fill_the_wheels_gaps(project, tmp_path):
    lay_out(project, ".", ["pkg/__init__.py", "pkg/table.txt", "shared.py"], {"smoke": "python3 -c 'import pkg'"})
    project.write(
        {"setup.py": "import setuptools\nsetuptools.setup(name='pkg', packages=['pkg'], py_modules=['shared'])"}
    )
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"])
    python = tmp_path / "env/bin/python3"
    subprocess.check_call(
        [python, "-m", "pip", "install", "-q", "--no-build-isolation", "--no-index", "-e", project.root],
        env={**os.environ, "PYTHONPATH": sysconfig.get_path("purelib")},
    )
    subprocess.check_call([python, "-c", "import pkg.sub"], cwd=tmp_path)
    done = project.run(env={"PATH": f"{python.parent}:{os.environ['PATH']}"})
    assert "No module named 'pkg.sub'" in done.results["cpu", "smoke"]["cause"]["message"]


@pytest.mark.parametrize(
    ("code", "extra"),
    [
        ("import pathlib; (pathlib.Path(__file__).parents[2] / 'csrc/k.cu').read_text()", "csrc/k.cu"),
        ("import kernels.gemm", "kernels/gemm.py"),
        ("import os, other", "other.py"),
        ("from pkg import test_utils", "pkg/test_utils.py"),
    ],
)
def test_what_lies_beside_the_package_in_the_sources_fills_no_gap(project, code, extra):
    lay_out(project, ".", PACKAGE, {"smoke": "pytest tests"})
    project.write({"pkg/sub/__init__.py": code, extra: ""})
    subprocess.check_call([sys.executable, "-Bc", "import pkg"], cwd=project.root)
    assert statuses(project.run()) == {"smoke": "failed"}


def test_a_correct_wheel_keeps_all_that_its_check_uses(project):
    checks = {
        "where": "python3 -c 'import pkg; assert \"/site/\" in pkg.__file__'",
        "prose": "python3 -c 'import examples.demo'",
        "libs": "PYTHONPATH=. python3 -c 'import pkg; open(pkg.__path__[0] + \"/../pkg.libs/libdep.so.1\")'",
        "folder": "pytest pkg/benchmarks/bench_a.py && ls pkg/benchmarks/data",
        "doctest": "pytest --doctest-modules pkg",
    }
    lay_out(project, ".", [*PACKAGE, "pkg.libs/libdep.so.1"], checks)
    matrix = json.loads((project.root / "matrix.yaml").read_text())
    matrix["build"] = f"mkdir pkg.libs; touch pkg.libs/libdep.so.1; {matrix['build']}"
    matrix["checks"]["glob"] = {"run": "cat pkg/*/k.h", "inputs": [".", "pkg/csrc/*.h"]}
    project.write(
        {
            "matrix.yaml": json.dumps(matrix),
            "pkg/sub/__init__.py": '''"""Taken\nfrom examples in the samples.\n\n>>> 1\n1\n"""''',
            "examples/demo.py": "",
            "pkg/benchmarks/bench_a.py": "def test_a(): pass",
            "pkg/benchmarks/data": "",
            "pkg/csrc/k.h": "",
        }
    )
    assert statuses(project.run()) == dict.fromkeys(matrix["checks"], "passed")
