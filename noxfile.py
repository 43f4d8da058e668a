import os
import sys

import nox

import crosswarp.nox

crosswarp.nox.register()


def python(session: nox.Session, *arguments: str) -> None:
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # noqa: PTH120
    session.run(sys.executable, *arguments, env={"PATH": path})


@nox.session(venv_backend="none", default=False)
def tests(session: nox.Session) -> None:
    """Run crosswarp's own tests."""
    python(session, "-m", "pytest", "-m", "not slow", *session.posargs)


@nox.session(venv_backend="none", default=False)
def slow(session: nox.Session) -> None:
    """Run the long tests, and those that download other projects."""
    python(session, "-m", "pytest", "-m", "slow", *session.posargs)


@nox.session(venv_backend="none", default=False)
def lint(session: nox.Session) -> None:
    """Run ruff on all code, and strict mypy and import-linter on the source."""
    python(session, "-m", "ruff", "check")
    python(session, "-m", "ruff", "format", "--check")
    python(session, "-m", "mypy")
    session.run(os.path.join(os.path.dirname(sys.executable), "lint-imports"), "--no-cache")  # noqa: PTH118, PTH120


@nox.session(venv_backend="none", default=False)
def benchmarks(session: nox.Session) -> None:
    """Run one of the scripts in benchmarks/: `-s benchmarks -- guards`."""
    if not session.posargs:
        session.error("name a script of benchmarks/, as in: -s benchmarks -- guards")
    name, *arguments = session.posargs
    python(session, f"benchmarks/{name}.py", *arguments)


@nox.session(venv_backend="none", default=False)
def facts(session: nox.Session) -> None:
    """Make the facts about toolkits and torch again. `-s facts -- --refresh` takes in new releases first."""
    python(session, "-m", "ci.facts", *session.posargs)


@nox.session(venv_backend="none", default=False)
def reference(session: nox.Session) -> None:
    """Write the JSON Schema, the tables of docs/matrix.md and our workflows again."""
    python(session, "ci/reference.py")
    python(session, "ci/workflows.py")
