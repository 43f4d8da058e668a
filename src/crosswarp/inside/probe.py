"""Describes the compilers and the Python packages of the environment that it runs in.

usage: probe.py OUTPUT COMPILER

COMPILER is the backend's `Compiler` as JSON, or `null` if it has none. The answer is written to OUTPUT, as JSON.
It needs only Python 3.9's standard library.
"""

from __future__ import annotations

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit


def version_text(program: str) -> str:
    """Give what a program prints for `--version`, or nothing if it is not installed."""
    if not shutil.which(program):
        return ""
    done = subprocess.run([program, "--version"], stdout=subprocess.PIPE, text=True, errors="replace", check=False)
    return done.stdout


def find_home(compiler: dict[str, str]) -> str | None:
    """Find the toolkit's folder: the one that its variable names, that of the compiler on PATH, or the usual one."""
    candidates = []
    if os.environ.get(compiler["home_variable"]):
        candidates.append(os.environ[compiler["home_variable"]])
    on_path = shutil.which(compiler["name"])
    if on_path:
        bin_folder = Path(on_path).resolve().parent
        candidates.append(str(bin_folder.parent))
    candidates.append(compiler["usual_home"])

    for home in candidates:
        # A wrapper script in /usr/local/bin has no toolkit around it, hence the test for a header.
        if Path(home, "bin", compiler["name"]).exists() and Path(home, compiler["header"]).exists():
            return home
    return None


def toolkit_variables(compiler: dict[str, str]) -> dict[str, str]:
    """Give the variables that a job needs so that the toolkit's folder and the compiler on PATH agree."""
    home = find_home(compiler)
    if not home:
        return {}
    variables = {compiler["home_variable"]: home}
    on_path = shutil.which(compiler["name"])
    if not on_path or not Path(on_path).samefile(Path(home, "bin", compiler["name"])):
        variables["PATH"] = f"{home}/bin:{os.environ['PATH']}"
    return variables


def editable_installs() -> dict[str, str]:
    """Map the folder of each package that is installed in editable mode to a hash of its modules."""
    found = {}
    for package in metadata.distributions():
        origin = json.loads(package.read_text("direct_url.json") or "{}")
        if origin.get("dir_info", {}).get("editable"):
            folder = unquote(urlsplit(origin["url"]).path)
            found[folder] = stamp_modules(folder)
    return found


def stamp_modules(top: str) -> str:
    """Hash the sizes and times of the Python and compiled modules below a folder."""
    summary = hashlib.sha256()
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__pycache__")))
        if "pyvenv.cfg" in names:  # a virtual environment
            subfolders.clear()
        for name in sorted(names):
            path = Path(folder, name)
            if name.endswith((".py", ".so")) and path.exists():
                status = path.stat()
                summary.update(os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns}"))
    return summary.hexdigest()


def python_packages() -> dict[str, str]:
    """Map each installed package to its version."""
    packages = {}
    # Backwards, so that of two copies the one that is earlier on Python's path counts.
    for package in reversed(list(metadata.distributions())):
        name = package.metadata["Name"]
        if name:  # a half-removed package has none
            packages[name] = package.version
    return packages


def describe(compiler: dict[str, str] | None) -> dict[str, object]:
    """Give the fields of `ProbedTools` in runtimes/base.py."""
    variables = {}
    compiler_version = ""
    if compiler:
        variables = toolkit_variables(compiler)
        os.environ.update(variables)  # so as to ask the very programs that a job will run
        compiler_version = version_text(compiler["name"])
    return {
        "compiler": compiler_version,
        "host_compiler": version_text("g++").partition("\n")[0],
        "python": platform.python_version(),
        "packages": python_packages(),
        "site_packages": [folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))],
        "editable_installs": editable_installs(),
        "variables": variables,
    }


if __name__ == "__main__":
    output, compiler_json = sys.argv[1:]
    Path(output).write_text(json.dumps(describe(json.loads(compiler_json))))
