"""A user's project, and crosswarp run on it as they would run it."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def results(self):
        """Of `run --format json`, by (variant, step)."""
        return {(result["variant"], result["step"]): result for result in self.json["results"]}

    @property
    def statuses(self):
        return {key: result["status"] for key, result in self.results.items()}


@dataclass
class Project:
    root: Path

    @classmethod
    def create(cls, root):
        root.mkdir(parents=True)
        project = cls(root)
        project.git("init", "-q", "-b", "main")
        return project

    def write(self, files):
        """Text is dedented; bytes are written as they are."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return self

    def copy_pgemm(self):
        """This repository's extension, with its matrix and its checks."""
        for folder in ("csrc", "tests/extension", "benchmarks"):
            shutil.copytree(REPOSITORY / folder, self.root / folder, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("matrix.yaml", ".gitignore"):
            shutil.copy(REPOSITORY / name, self.root)
        return self

    def git(self, *arguments):
        return subprocess.check_output(["git", *arguments], cwd=self.root, text=True).strip()

    def commit(self, message="change", files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def start(self, *arguments, module="crosswarp", env=None, **options):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            cwd=self.root,
            env={**os.environ, "PATH": path, **(env or {})},
            text=True,
            errors="replace",
            **(pipes | options),
        )

    def crosswarp(self, *arguments, stdin="", **options):
        with self.start(*arguments, **options) as process:
            out, err = process.communicate(stdin)
        assert "Traceback" not in err, err
        return Done(process.returncode, out, err)

    def nox(self, *arguments, **options):
        return self.crosswarp(*arguments, module="nox", **options)

    def run(self, *arguments, runtime="host", **options):
        return self.crosswarp("run", "--runtime", runtime, "--format", "json", *arguments, **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value
